groups:
- name: test
  rules:
  - {alert: AlwaysFiring, expr: vector(1)}
