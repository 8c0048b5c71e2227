---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: disruptionpauses.ebbtide.dev
spec:
  group: ebbtide.dev
  names:
    categories:
    - ebbtide
    kind: DisruptionPause
    listKind: DisruptionPauseList
    plural: disruptionpauses
    shortNames:
    - pause
    singular: disruptionpause
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .status.active
      name: Active
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Acknowledged")].status
      name: Acknowledged
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          DisruptionPause stops every new cordon, eviction, deletion and retirement that it covers.
          One that cannot be read pauses everything.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: What is paused, and why.
            properties:
              policies:
                description: |-
                  Policies by name, a namespaced one as NAMESPACE/NAME. Default all. Naming a node policy
                  pauses every node that it matches.
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
                x-kubernetes-validations:
                - message: must not be empty; leave it out to pause every policy
                  rule: size(self) > 0
              reason:
                description: Why, for whoever finds the pause later.
                maxLength: 1024
                minLength: 1
                type: string
              targets:
                description: Nodes (rotation), Pods (clean-up) or both (default).
                items:
                  description: PauseTarget is a kind of work.
                  enum:
                  - Nodes
                  - Pods
                  type: string
                maxItems: 2
                type: array
                x-kubernetes-list-type: set
                x-kubernetes-validations:
                - message: must not be empty; leave it out to pause both nodes and
                    pods
                  rule: size(self) > 0
              until:
                description: When the pause ends by itself. Default when it is deleted.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: must be an RFC 3339 time with a zone, such as 2027-01-05T18:00:00Z
                  rule: self.matches('^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$')
            required:
            - reason
            type: object
          status:
            default:
              observedGeneration: 0
            description: Whether the controller has stopped.
            properties:
              active:
                description: Whether the pause is in force. False once until has passed.
                type: boolean
              canStillDisrupt:
                description: What else can take nodes while the pause is in force.
                items:
                  description: Disruptor is another system that a pause doesn't stop.
                  properties:
                    cure:
                      description: What would stop it. Absent if nothing does.
                      type: string
                    message:
                      description: What it can still do.
                      type: string
                    name:
                      description: Karpenter, ClusterAutoscaler or ClusterAPI.
                      type: string
                  required:
                  - message
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: The object's conditions. Ready follows kstatus.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodesToHold:
                description: How many nodes still lack the marks of holdAutoscalers,
                  until the pause is acknowledged.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              outstanding:
                description: |-
                  Requests that were sent before the pause and have not been answered, up to 20, and the marks of
                  holdAutoscalers that are not on yet. The pause is acknowledged once there are none.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              retiring:
                description: Nodes whose retirement was already under way and cannot
                  be recalled.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
