# Every second week, on the Tuesday and Thursday nights, and for a whole day on each month's last Saturday.
apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata:
  name: patch-nights
spec:
  timeZone: America/New_York
  allow:
  - {schedule: "0 22 * * tue,thu", duration: 6h, everyWeeks: 2, weekOf: "2027-01-04"}
  - {schedule: "0 6 * * sat#L", duration: 12h}
  deny:
  - {name: new-year, schedule: "@yearly", duration: 2d}
---
# With only denies, a window is a calendar of freezes that any policy can list beside its own window.
# `ebbtide import-calendar -f freezes.ics --name freezes` writes one like it.
apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata:
  name: freezes
spec:
  timeZone: America/New_York
  deny:
  - {name: Black Friday, start: "2027-11-26", end: "2027-11-29"}
  - {name: Month-end close, schedule: "0 0 L * *", duration: 1d}
