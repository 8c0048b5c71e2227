---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: maintenancewindows.ebbtide.dev
spec:
  group: ebbtide.dev
  names:
    categories:
    - ebbtide
    kind: MaintenanceWindow
    listKind: MaintenanceWindowList
    plural: maintenancewindows
    shortNames:
    - mw
    singular: maintenancewindow
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.timeZone
      name: Zone
      type: string
    - jsonPath: .status.open
      name: Open
      type: boolean
    - jsonPath: .status.nextOpen
      name: Next open
      type: string
    - jsonPath: .status.nextClose
      name: Next close
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: MaintenanceWindow says when disruption is allowed. Policies refer
          to it by name.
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
            description: When the window is open.
            properties:
              allow:
                description: When disruption may happen.
                items:
                  description: WindowEntry is a recurring or a dated interval. It
                    includes its start and excludes its end.
                  properties:
                    duration:
                      description: How long each interval lasts, in elapsed time.
                        A deny of whole days lasts until the same time on the clock,
                        if that is later.
                      maxLength: 40
                      pattern: ^([0-9.]+([nuµm]?s|[mhdw]))*[0-9]*$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a duration with a unit (s, m, h, d or w),
                          such as 90m, 8h or 2d
                        rule: type(self) in [string] && (self.endsWith('s') || self.endsWith('m')
                          || self.endsWith('h') || self.endsWith('d') || self.endsWith('w'))
                      - message: must be longer than zero
                        rule: '!(self in [''0s'', ''0m'', ''0h'', ''0d'', ''0w''])'
                      - message: must be at most 100 years, with the largest unit
                          first
                        rule: type(self) in [int] || size(self) <= 6 || !(self.endsWith('d')
                          || self.endsWith('w'))
                    end:
                      description: The end of a dated interval, in the same forms.
                        A date includes that whole day.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be a date or time, such as 2027-01-09 or 2027-01-09T14:00
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}')
                      - message: ends at T00:00:00Z, which is what Kustomize makes
                          of an unquoted date, and loses that day; quote the date,
                          or write +00:00
                        rule: '!self.endsWith(''T00:00:00Z'')'
                    everyWeeks:
                      description: Keep the schedule to one week in this many, such
                        as 2 for every other week. Default every week.
                      format: int32
                      maximum: 52
                      minimum: 1
                      type: integer
                    name:
                      description: A name for messages, such as year-end.
                      maxLength: 63
                      type: string
                    schedule:
                      description: 'When each interval starts: five cron fields, or
                        @hourly, @daily, @midnight, @weekly, @monthly, @yearly or
                        @annually.'
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must not have a TZ= or CRON_TZ= prefix; set spec.timeZone
                        rule: '!self.contains(''TZ='')'
                      - message: '@every has no fixed start; write five cron fields,
                          such as 0 */2 * * *'
                        rule: '!self.contains(''@every'')'
                      - message: must be five fields (minute, hour, day of month,
                          month, day of week), or @hourly, @daily, @midnight, @weekly,
                          @monthly, @yearly or @annually
                        rule: self.contains('TZ=') || self.contains('@every') || self.matches(r'^\s*((?i)@(hourly|daily|weekly|monthly)|\S+(\s+\S+){4})\s*$')
                          || self.trim().lowerAscii() in ['@midnight', '@yearly',
                          '@annually']
                    start:
                      description: 'The start of a dated interval: an RFC 3339 time,
                        or a local time or date in timeZone.'
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be a date or time, such as 2027-01-09 or 2027-01-09T10:00
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}')
                    weekOf:
                      description: A date in one of the weeks of everyWeeks. Weeks
                        start on Monday, in timeZone.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be a date, such as 2027-01-04
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}(T00:00:00Z)?$')
                          && timestamp(self.substring(0, 10) + 'T00:00:00Z').getFullYear()
                          > 0
                  type: object
                  x-kubernetes-validations:
                  - message: needs either schedule and duration, or start and end
                    rule: 'has(self.schedule) ? has(self.duration) && !has(self.start)
                      && !has(self.end) : has(self.start) && has(self.end) && !has(self.duration)'
                  - message: 'everyWeeks and weekOf go together: add weekOf, a date
                      in one of the weeks'
                    rule: '!has(self.everyWeeks) || has(self.weekOf)'
                  - message: 'everyWeeks and weekOf go together: add everyWeeks, such
                      as 2 for every other week'
                    rule: '!has(self.weekOf) || has(self.everyWeeks)'
                  - message: everyWeeks is only for an entry with a schedule
                    rule: '!has(self.everyWeeks) || has(self.schedule)'
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              deny:
                description: When it may not, whatever this or any other window of
                  the policy allows.
                items:
                  description: WindowEntry is a recurring or a dated interval. It
                    includes its start and excludes its end.
                  properties:
                    duration:
                      description: How long each interval lasts, in elapsed time.
                        A deny of whole days lasts until the same time on the clock,
                        if that is later.
                      maxLength: 40
                      pattern: ^([0-9.]+([nuµm]?s|[mhdw]))*[0-9]*$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a duration with a unit (s, m, h, d or w),
                          such as 90m, 8h or 2d
                        rule: type(self) in [string] && (self.endsWith('s') || self.endsWith('m')
                          || self.endsWith('h') || self.endsWith('d') || self.endsWith('w'))
                      - message: must be longer than zero
                        rule: '!(self in [''0s'', ''0m'', ''0h'', ''0d'', ''0w''])'
                      - message: must be at most 100 years, with the largest unit
                          first
                        rule: type(self) in [int] || size(self) <= 6 || !(self.endsWith('d')
                          || self.endsWith('w'))
                    end:
                      description: The end of a dated interval, in the same forms.
                        A date includes that whole day.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be a date or time, such as 2027-01-09 or 2027-01-09T14:00
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}')
                      - message: ends at T00:00:00Z, which is what Kustomize makes
                          of an unquoted date, and loses that day; quote the date,
                          or write +00:00
                        rule: '!self.endsWith(''T00:00:00Z'')'
                    everyWeeks:
                      description: Keep the schedule to one week in this many, such
                        as 2 for every other week. Default every week.
                      format: int32
                      maximum: 52
                      minimum: 1
                      type: integer
                    name:
                      description: A name for messages, such as year-end.
                      maxLength: 63
                      type: string
                    schedule:
                      description: 'When each interval starts: five cron fields, or
                        @hourly, @daily, @midnight, @weekly, @monthly, @yearly or
                        @annually.'
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must not have a TZ= or CRON_TZ= prefix; set spec.timeZone
                        rule: '!self.contains(''TZ='')'
                      - message: '@every has no fixed start; write five cron fields,
                          such as 0 */2 * * *'
                        rule: '!self.contains(''@every'')'
                      - message: must be five fields (minute, hour, day of month,
                          month, day of week), or @hourly, @daily, @midnight, @weekly,
                          @monthly, @yearly or @annually
                        rule: self.contains('TZ=') || self.contains('@every') || self.matches(r'^\s*((?i)@(hourly|daily|weekly|monthly)|\S+(\s+\S+){4})\s*$')
                          || self.trim().lowerAscii() in ['@midnight', '@yearly',
                          '@annually']
                    start:
                      description: 'The start of a dated interval: an RFC 3339 time,
                        or a local time or date in timeZone.'
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be a date or time, such as 2027-01-09 or 2027-01-09T10:00
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}')
                    weekOf:
                      description: A date in one of the weeks of everyWeeks. Weeks
                        start on Monday, in timeZone.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be a date, such as 2027-01-04
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}(T00:00:00Z)?$')
                          && timestamp(self.substring(0, 10) + 'T00:00:00Z').getFullYear()
                          > 0
                  type: object
                  x-kubernetes-validations:
                  - message: needs either schedule and duration, or start and end
                    rule: 'has(self.schedule) ? has(self.duration) && !has(self.start)
                      && !has(self.end) : has(self.start) && has(self.end) && !has(self.duration)'
                  - message: 'everyWeeks and weekOf go together: add weekOf, a date
                      in one of the weeks'
                    rule: '!has(self.everyWeeks) || has(self.weekOf)'
                  - message: 'everyWeeks and weekOf go together: add everyWeeks, such
                      as 2 for every other week'
                    rule: '!has(self.weekOf) || has(self.everyWeeks)'
                  - message: everyWeeks is only for an entry with a schedule
                    rule: '!has(self.everyWeeks) || has(self.schedule)'
                maxItems: 128
                type: array
                x-kubernetes-list-type: atomic
              timeZone:
                description: The IANA zone in which schedules, dates and local times
                  are read. Default UTC.
                maxLength: 64
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be an IANA time zone, such as Europe/Berlin
                  rule: self != 'Local' && !self.contains(':') && timestamp('2020-01-01T00:00:00Z').getHours(self)
                    >= 0
            type: object
            x-kubernetes-validations:
            - message: needs at least one allow or deny entry
              rule: (has(self.allow) && size(self.allow) > 0) || (has(self.deny) &&
                size(self.deny) > 0)
            - message: allow has a time that ends in Z, but timeZone is not UTC; Kustomize
                does this to an unquoted date, so quote the date, or write +00:00
              rule: '!has(self.timeZone) || self.timeZone in [''UTC'', ''Etc/UTC'']
                || !has(self.allow) || self.allow.all(e, !(has(e.start) && e.start.endsWith(''Z''))
                && !(has(e.end) && e.end.endsWith(''Z'')))'
            - message: deny has a time that ends in Z, but timeZone is not UTC; Kustomize
                does this to an unquoted date, so quote the date, or write +00:00
              rule: '!has(self.timeZone) || self.timeZone in [''UTC'', ''Etc/UTC'']
                || !has(self.deny) || self.deny.all(e, !(has(e.start) && e.start.endsWith(''Z''))
                && !(has(e.end) && e.end.endsWith(''Z'')))'
          status:
            default:
              observedGeneration: 0
            description: Whether it is open now, and when that changes.
            properties:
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
              nextClose:
                description: When it next closes.
                format: date-time
                type: string
              nextOpen:
                description: When it next opens.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              open:
                description: Whether the window is open.
                type: boolean
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name always is reserved for the built-in window
          rule: self.metadata.name != 'always'
    served: true
    storage: true
    subresources:
      status: {}
