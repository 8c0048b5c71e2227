# Stops all disruption until it is deleted. `ebbtide pause` makes one and waits until it holds.
# Keep pauses out of Git: a sync would bring back one that was lifted.
apiVersion: ebbtide.dev/v1alpha1
kind: DisruptionPause
metadata:
  name: incident
spec:
  reason: Checkout is failing; hold everything until it is understood.
