# Monday to Thursday, 09:00 to 16:00 in Berlin, but not over lunch or the turn of the year.
apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata:
  name: office-hours
spec:
  timeZone: Europe/Berlin
  allow:
  - {schedule: "0 9 * * mon-thu", duration: 7h}
  deny:
  - {name: lunch, schedule: "0 12 * * *", duration: 1h}
  - {name: year-end, schedule: "0 0 20 dec *", duration: 15d}
