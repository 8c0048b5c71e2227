apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata: {name: never}
spec:
  allow:
  - {schedule: "0 9 30 feb *", duration: 1h}
---
apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata: {name: either}
spec:
  allow:
  - {schedule: "0 9 7 * mon", duration: 1h}
---
apiVersion: ebbtide.io/v1alpha1
kind: MaintenanceWindow
metadata: {name: mistyped}
spec:
  deny:
  - {start: "2027-01-05", end: "2027-01-06"}
---
apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata: {name: unitless}
spec:
  allow:
  - {schedule: "@daily", duration: 8}
