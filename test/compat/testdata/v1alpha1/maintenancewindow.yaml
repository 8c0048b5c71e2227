apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata: {name: office-hours, generation: 2}
spec:
  timeZone: Europe/Berlin
  allow:
  - {name: weekdays, schedule: "0 9 * * mon-thu", duration: 7h}
  - {start: "2027-01-09T10:00", end: "2027-01-09T14:00:00+01:00"}
  deny:
  - {name: patch-day, schedule: "0 0 * * tue#2", duration: 1d}
  - {name: year-end, start: "2026-12-20", end: "2027-01-03"}
status:
  observedGeneration: 2
  conditions:
  - {type: Ready, status: "True", reason: Valid, message: The spec is valid., observedGeneration: 2, lastTransitionTime: "2027-01-04T09:00:00Z"}
  open: true
  nextOpen: "2027-01-05T08:00:00Z"
  nextClose: "2027-01-04T15:00:00Z"
