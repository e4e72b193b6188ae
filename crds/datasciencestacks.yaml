apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: datasciencestacks.queue-steward.io
spec:
  group: queue-steward.io
  names:
    kind: DataScienceStack
    plural: datasciencestacks
    shortNames:
    - dss
    singular: datasciencestack
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.operators[?(@.name=="kueue-operator")].version
      name: Kueue-Operator
      type: string
    - jsonPath: .status.summary.accelerators
      name: Accelerators
      priority: 1
      type: string
    - jsonPath: .status.summary.teams
      name: Teams
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps Kueue's configuration and queues in step with the cluster. There is one, named default.
        properties:
          spec:
            description: What this cluster needs from Kueue. The spec of a DataScienceCluster is accepted as it is.
            nullable: true
            properties:
              components:
                description: Kueue, and the components that need it. Other components are kept and ignored.
                nullable: true
                properties:
                  kserve:
                    description: 'KServe: needs Deployment and Pod.'
                    nullable: true
                    properties:
                      managementState:
                        description: Managed states a need for the component's frameworks. Any other value disables nothing.
                        enum:
                        - Managed
                        - Unmanaged
                        - Removed
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  kueue:
                    description: How Kueue is to be configured.
                    nullable: true
                    properties:
                      adminGroups:
                        description: Groups to bind to kueue-batch-admin-role. Groups that hold everybody are refused.
                        items:
                          maxLength: 256
                          type: string
                        maxItems: 64
                        nullable: true
                        type: array
                      autoCreateQueues:
                        description: Keep a ClusterQueue that fits the hardware, and a LocalQueue in each managed namespace. Off by default.
                        type: boolean
                      capacity:
                        description: What counts as quota, besides the nodes' allocatable resources. Needs autoCreateQueues.
                        nullable: true
                        properties:
                          followAutoscalers:
                            description: Count a MachineSet, MachineDeployment or NodePool that autoscales at its maximum size; true if not set.
                            nullable: true
                            type: boolean
                          lossDelay:
                            description: How long a loss must last before quota falls, such as 90s or 10m. The default is 10m, or 0s with neither sharing nor subtractUnavailable.
                            maxLength: 32
                            nullable: true
                            pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                            type: string
                          subtractDaemonSets:
                            description: Take the requests of its DaemonSets off each node; true if not set.
                            nullable: true
                            type: boolean
                          subtractUnavailable:
                            description: Count a cordoned or unready node only for what admitted work still holds on it; true if not set.
                            nullable: true
                            type: boolean
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      defaultClusterQueueName:
                        description: The ClusterQueue's name; "default" if not set.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      defaultLocalQueueName:
                        description: The LocalQueues' name; "default" if not set. A LocalQueue named default also takes the workloads that name no queue.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      dra:
                        description: How devices from Dynamic Resource Allocation are charged.
                        nullable: true
                        properties:
                          deviceClassMappings:
                            description: Mappings in the Kueue resource's own shape, each with an optional fallbackName.
                            items:
                              properties:
                                deviceClassNames:
                                  description: The DeviceClasses that are charged under this name.
                                  items:
                                    maxLength: 253
                                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                    type: string
                                  maxItems: 8
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: set
                                fallbackName:
                                  description: Where counters are unsupported, count whole devices under this name. Without it the mapping is withheld there.
                                  maxLength: 253
                                  nullable: true
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                  type: string
                                name:
                                  description: The resource name under which ClusterQueues hold quota for these devices.
                                  maxLength: 253
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                  type: string
                                sources:
                                  description: Charge a counter, such as memory, instead of whole devices.
                                  items:
                                    properties:
                                      counter:
                                        description: The counter to charge.
                                        properties:
                                          deviceSelector:
                                            description: The devices whose consumption is charged.
                                            properties:
                                              cel:
                                                description: A selector written in CEL.
                                                properties:
                                                  expression:
                                                    description: A device selector as in a ResourceClaim. It is written only once the API server has compiled it.
                                                    maxLength: 1024
                                                    minLength: 1
                                                    type: string
                                                required:
                                                - expression
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              type:
                                                description: The kind of selector.
                                                enum:
                                                - CEL
                                                type: string
                                            required:
                                            - cel
                                            - type
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                          driver:
                                            description: The DRA driver that publishes the counter.
                                            maxLength: 63
                                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                            type: string
                                          name:
                                            description: The counter's name in the driver's ResourceSlices.
                                            maxLength: 63
                                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                            type: string
                                        required:
                                        - deviceSelector
                                        - driver
                                        - name
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type:
                                        description: The kind of source.
                                        enum:
                                        - Counter
                                        type: string
                                    required:
                                    - counter
                                    - type
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 1
                                  nullable: true
                                  type: array
                              required:
                              - deviceClassNames
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 16
                            nullable: true
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                            x-kubernetes-validations:
                            - message: a DeviceClass cannot be in two mappings
                              rule: self.all(a, a.deviceClassNames.all(c, self.exists_one(b, c in b.deviceClassNames)))
                            - message: 'a fallbackName cannot be the name of a mapping with a counter: its quota is in another unit'
                              rule: self.all(a, !has(a.fallbackName) || !self.exists(b, b.name == a.fallbackName && has(b.sources) && size(b.sources) > 0))
                          discovery:
                            description: Auto, the default, maps every DeviceClass that nobody has mapped. Disabled maps no more, and keeps those that it has.
                            enum:
                            - Auto
                            - Disabled
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      flavors:
                        description: How nodes are divided into ResourceFlavors. Needs autoCreateQueues.
                        nullable: true
                        properties:
                          by:
                            description: One flavor for each Pool of nodes, with its own cpu and memory; for each accelerator Model; or for each Vendor. The default is Pool wherever labels tell the pools apart, and Vendor elsewhere.
                            enum:
                            - Vendor
                            - Model
                            - Pool
                            nullable: true
                            type: string
                          labels:
                            description: More node labels that tell pools apart. Pool only.
                            items:
                              maxLength: 253
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            maxItems: 7
                            nullable: true
                            type: array
                          modelLabel:
                            description: A node label that names the accelerator model. It is tried before the built-in ones.
                            maxLength: 253
                            nullable: true
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                          topology:
                            description: Node labels, widest first, by which Kueue places each job before it admits it. Pool only.
                            items:
                              maxLength: 253
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            maxItems: 8
                            nullable: true
                            type: array
                            x-kubernetes-validations:
                            - message: a topology level cannot be named twice
                              rule: self.all(a, self.exists_one(b, a == b))
                            - message: kubernetes.io/hostname must be the last level of topology
                              rule: '!(''kubernetes.io/hostname'' in self) || self[size(self) - 1] == ''kubernetes.io/hostname'''
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: 'topology needs by: Pool'
                          rule: '!has(self.topology) || size(self.topology) == 0 || !has(self.by) || self.by == ''Pool'''
                        - message: 'labels needs by: Pool'
                          rule: '!has(self.labels) || size(self.labels) == 0 || !has(self.by) || self.by == ''Pool'''
                      frameworks:
                        description: Job frameworks to turn on or off, whatever is discovered.
                        nullable: true
                        properties:
                          disable:
                            description: Keep these off. This wins over any component's need.
                            items:
                              description: A kind of job that Kueue can queue.
                              enum:
                              - BatchJob
                              - Deployment
                              - Pod
                              - PyTorchJob
                              - RayCluster
                              - RayJob
                              - StatefulSet
                              - TrainJob
                              - SparkApplication
                              - RayService
                              - MPIJob
                              - PaddleJob
                              - TFJob
                              - XGBoostJob
                              - AppWrapper
                              - JobSet
                              - LeaderWorkerSet
                              - JaxJob
                              type: string
                            maxItems: 32
                            nullable: true
                            type: array
                            x-kubernetes-list-type: set
                          enable:
                            description: Turn these on where the cluster supports them, even if that suspends running jobs.
                            items:
                              description: A kind of job that Kueue can queue.
                              enum:
                              - BatchJob
                              - Deployment
                              - Pod
                              - PyTorchJob
                              - RayCluster
                              - RayJob
                              - StatefulSet
                              - TrainJob
                              - SparkApplication
                              - RayService
                              - MPIJob
                              - PaddleJob
                              - TFJob
                              - XGBoostJob
                              - AppWrapper
                              - JobSet
                              - LeaderWorkerSet
                              - JaxJob
                              type: string
                            maxItems: 32
                            nullable: true
                            type: array
                            x-kubernetes-list-type: set
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: a framework cannot be both enabled and disabled
                          rule: '!has(self.enable) || !has(self.disable) || !self.enable.exists(f, f in self.disable)'
                      history:
                        description: The record of who held what, which `queue-steward report` reads.
                        nullable: true
                        properties:
                          keepDays:
                            description: How long records are kept; 400 if not set. With 0 nothing is recorded, and nothing is deleted.
                            format: int32
                            maximum: 3660.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      legacyConfig:
                        description: Carry over the settings of an earlier Kueue installation.
                        nullable: true
                        properties:
                          namespace:
                            description: The namespace of the ConfigMap kueue-manager-config.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - namespace
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      managementState:
                        description: Managed keeps the Kueue resource and the queues in step. Unmanaged creates what is missing and reports drift. Removed, the default, stops and leaves everything as it is.
                        enum:
                        - Managed
                        - Unmanaged
                        - Removed
                        type: string
                      minimumQuota:
                        additionalProperties:
                          maxLength: 64
                          minimum: 0.0
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,4})?$
                          x-kubernetes-int-or-string: true
                        description: The least quota for a resource, for node pools that autoscale. It also covers a resource that no node has yet.
                        maxProperties: 64
                        nullable: true
                        type: object
                      priorities:
                        description: Priority classes, and preemption within a queue. Needs autoCreateQueues.
                        nullable: true
                        properties:
                          classes:
                            description: Each becomes a WorkloadPriorityClass.
                            items:
                              properties:
                                name:
                                  description: What jobs put in their kueue.x-k8s.io/priority-class label.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                value:
                                  description: Higher goes first. A job with no class has 0.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: -2147483648.0
                                  type: integer
                              required:
                              - name
                              - value
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            nullable: true
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          preempt:
                            description: 'Whether a waiting job preempts lower ones of its own queue: Never or LowerPriority.'
                            enum:
                            - Never
                            - LowerPriority
                            type: string
                        required:
                        - preempt
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      sharing:
                        description: Which team gets which share of the quota. Needs autoCreateQueues.
                        nullable: true
                        properties:
                          departments:
                            description: Groups of teams. Each becomes a Cohort of its name.
                            items:
                              properties:
                                lend:
                                  description: Whether teams outside it may borrow what its teams leave idle; true if not set.
                                  nullable: true
                                  type: boolean
                                limit:
                                  description: The most that its teams may use together, with borrowing.
                                  maxLength: 9
                                  nullable: true
                                  pattern: ^(100(\.0{1,4})?|[0-9]{1,2}(\.[0-9]{1,4})?)%$
                                  type: string
                                name:
                                  description: The name of its Cohort.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            nullable: true
                            type: array
                          fairSharing:
                            description: Kueue's two kinds of fair sharing. Turning one on or off restarts Kueue.
                            nullable: true
                            properties:
                              betweenTeams:
                                description: Busy teams split idle hardware in proportion to their shares, whoever came first; false if not set.
                                nullable: true
                                type: boolean
                              withinTeams:
                                description: In a team, a namespace that has used little goes before one that has used much; false if not set.
                                nullable: true
                                type: boolean
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxRunTime:
                            description: How long a new job may hold quota in any of these queues, such as 72h. Services and notebooks have no limit.
                            maxLength: 32
                            nullable: true
                            pattern: ^([0-9]{1,6}(s|m|h|d))+$
                            type: string
                          namespaceLabel:
                            description: The namespace label whose value names the team; queue-steward.io/team if not set.
                            maxLength: 253
                            nullable: true
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                          reclaim:
                            description: 'Whether a team preempts those who borrow its share: Never, LowerPriority or Any.'
                            enum:
                            - Never
                            - LowerPriority
                            - Any
                            type: string
                          teams:
                            description: Each team gets a ClusterQueue of its name. The default queue has what is left.
                            items:
                              properties:
                                budgets:
                                  description: Once it has spent one, it borrows no more of that resource until the period ends.
                                  items:
                                    properties:
                                      hours:
                                        description: Amount times hours, over all flavors, borrowed or not. Memory is in GiB-hours.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: 1.0
                                        type: integer
                                      per:
                                        description: Day, Week or Month, in UTC. A week begins on Monday.
                                        enum:
                                        - Day
                                        - Week
                                        - Month
                                        type: string
                                      resource:
                                        description: Such as nvidia.com/gpu.
                                        maxLength: 253
                                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                        type: string
                                    required:
                                    - hours
                                    - per
                                    - resource
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 8
                                  nullable: true
                                  type: array
                                department:
                                  description: The name of one of the departments.
                                  maxLength: 63
                                  nullable: true
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                guarantees:
                                  description: Amounts that replace the share.
                                  items:
                                    properties:
                                      amount:
                                        description: The team's nominal quota.
                                        maxLength: 64
                                        minimum: 0.0
                                        nullable: true
                                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,4})?$
                                        x-kubernetes-int-or-string: true
                                      flavor:
                                        description: Without it, the amount is spread over the flavors in proportion.
                                        maxLength: 253
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                        type: string
                                      from:
                                        description: When it begins, such as 2027-03-01T00:00:00Z.
                                        format: date-time
                                        maxLength: 40
                                        pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.0{1,9})?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$
                                        type: string
                                      nodes:
                                        description: This many nodes of the flavor, with all that they have, in the place of resource and amount.
                                        format: int32
                                        maximum: 100000.0
                                        minimum: 0.0
                                        nullable: true
                                        type: integer
                                      resource:
                                        description: Such as nvidia.com/gpu.
                                        maxLength: 253
                                        nullable: true
                                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                        type: string
                                      until:
                                        description: When it ends.
                                        format: date-time
                                        maxLength: 40
                                        pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.0{1,9})?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: nodes needs flavor
                                      rule: '!has(self.nodes) || has(self.flavor)'
                                    - message: give either resource and amount, or nodes
                                      rule: 'has(self.nodes) ? !has(self.resource) && !has(self.amount) : has(self.resource) && has(self.amount)'
                                    - message: until must be after from
                                      rule: '!has(self.from) || !has(self.until) || self.from < self.until'
                                  maxItems: 64
                                  nullable: true
                                  type: array
                                lend:
                                  description: Whether others may borrow what it leaves idle; true if not set.
                                  nullable: true
                                  type: boolean
                                limit:
                                  description: The most that it may use, with borrowing.
                                  maxLength: 9
                                  nullable: true
                                  pattern: ^(100(\.0{1,4})?|[0-9]{1,2}(\.[0-9]{1,4})?)%$
                                  type: string
                                maxRunTime:
                                  description: How long its new jobs may hold quota, in the place of sharing.maxRunTime.
                                  maxLength: 32
                                  nullable: true
                                  pattern: ^([0-9]{1,6}(s|m|h|d))+$
                                  type: string
                                name:
                                  description: The name of its ClusterQueue, and the value of its namespaces' label.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                share:
                                  description: Its part of each pool, such as 12.5%.
                                  maxLength: 9
                                  pattern: ^(100(\.0{1,4})?|[0-9]{1,2}(\.[0-9]{1,4})?)%$
                                  type: string
                              required:
                              - name
                              - share
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: limit cannot be below share
                                rule: '!has(self.limit) || double(self.limit.replace(''%'', '''')) >= double(self.share.replace(''%'', ''''))'
                              - message: maxRunTime cannot be zero
                                rule: '!has(self.maxRunTime) || self.maxRunTime.matches(''[1-9]'')'
                            maxItems: 256
                            nullable: true
                            type: array
                          wholeNodes:
                            description: Divide each accelerator pool by nodes, and not by devices; false if not set.
                            nullable: true
                            type: boolean
                        required:
                        - reclaim
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: teams[].department must be the name of one of departments
                          rule: '!has(self.teams) || self.teams.all(t, !has(t.department) || (has(self.departments) && self.departments.exists(d, d.name == t.department)))'
                        - message: departments[].name cannot be the name of a team
                          rule: '!has(self.teams) || !has(self.departments) || self.departments.all(d, self.teams.all(t, t.name != d.name))'
                        - message: departments[].limit cannot be below the shares of its teams
                          rule: '!has(self.teams) || size(self.teams) == 0 || !has(self.departments) || self.departments.all(d, !has(d.limit) || double(d.limit.replace(''%'', '''')) + 0.00005 >= self.teams.map(t, has(t.department) && t.department == d.name ? double(t.share.replace(''%'', '''')) : 0.0).sum())'
                        - message: maxRunTime cannot be zero
                          rule: '!has(self.maxRunTime) || self.maxRunTime.matches(''[1-9]'')'
                      viewerGroups:
                        description: Groups that may read ClusterQueues, flavors and priority classes, and nothing of other namespaces. It may name system:authenticated.
                        items:
                          maxLength: 256
                          type: string
                        maxItems: 64
                        nullable: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: 'managementState is required with these settings: Managed, Unmanaged or Removed'
                      rule: has(self.managementState) || !(has(self.frameworks) || has(self.dra) || has(self.autoCreateQueues) || has(self.minimumQuota) || has(self.adminGroups) || has(self.viewerGroups) || has(self.legacyConfig) || has(self.flavors) || has(self.capacity) || has(self.sharing) || has(self.priorities) || has(self.history))
                  ray:
                    description: 'KubeRay: needs RayJob and RayCluster.'
                    nullable: true
                    properties:
                      managementState:
                        description: Managed states a need for the component's frameworks. Any other value disables nothing.
                        enum:
                        - Managed
                        - Unmanaged
                        - Removed
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  sparkoperator:
                    description: 'The Spark operator: needs SparkApplication.'
                    nullable: true
                    properties:
                      managementState:
                        description: Managed states a need for the component's frameworks. Any other value disables nothing.
                        enum:
                        - Managed
                        - Unmanaged
                        - Removed
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  trainer:
                    description: 'Kubeflow Trainer: needs TrainJob and the JobSet operator.'
                    nullable: true
                    properties:
                      managementState:
                        description: Managed states a need for the component's frameworks. Any other value disables nothing.
                        enum:
                        - Managed
                        - Unmanaged
                        - Removed
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  trainingoperator:
                    description: 'Kubeflow Training Operator: needs PyTorchJob.'
                    nullable: true
                    properties:
                      managementState:
                        description: Managed states a need for the component's frameworks. Any other value disables nothing.
                        enum:
                        - Managed
                        - Unmanaged
                        - Removed
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  workbenches:
                    description: 'Notebooks: need StatefulSet and Pod.'
                    nullable: true
                    properties:
                      managementState:
                        description: Managed states a need for the component's frameworks. Any other value disables nothing.
                        enum:
                        - Managed
                        - Unmanaged
                        - Removed
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What queue-steward found and decided.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready, KueueConfigured, KueueAvailable, DevicesMapped, QueuesReady, and one for each Managed component.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      default: ''
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this answers.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ''
                      description: The cause, as one word.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              decisions:
                default: []
                description: Why each setting is what it is. Long runs are summarised; `queue-steward plan -v` lists them all.
                items:
                  properties:
                    message:
                      description: What was found, and what would change the outcome.
                      type: string
                    outcome:
                      description: Enabled, Withheld, Fallback or Conflict.
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    subject:
                      description: What was considered, such as framework/TrainJob or mapping/gpu.memory.
                      type: string
                  required:
                  - message
                  - outcome
                  - reason
                  - subject
                  type: object
                type: array
              departments:
                description: Each department's nominal quota.
                items:
                  properties:
                    limit:
                      additionalProperties:
                        type: string
                      description: The most that they may use together, if it has a limit.
                      type: object
                    name:
                      description: The department, and its Cohort.
                      type: string
                    quota:
                      additionalProperties:
                        type: string
                      default: {}
                      description: The sum of its teams' quota.
                      type: object
                    teams:
                      description: How many teams it has.
                      format: int64
                      type: integer
                  required:
                  - name
                  - teams
                  type: object
                type: array
              frameworks:
                default: []
                description: The job frameworks in force in Kueue.
                items:
                  type: string
                type: array
              lastGoodSettings:
                description: The last spec.components.kueue that had no unknown field, as JSON. It stays in force while the spec has one.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                nullable: true
                type: integer
              operators:
                default: []
                description: The installed operators that decisions depend on.
                items:
                  properties:
                    name:
                      description: The name with which its ClusterServiceVersions begin, or "kueue" for a Kueue without kueue-operator.
                      type: string
                    namespace:
                      description: Where it is installed.
                      type: string
                    version:
                      description: The version that counts, or "unknown".
                      type: string
                  required:
                  - name
                  - namespace
                  - version
                  type: object
                type: array
              quota:
                description: How the quota of each flavor and resource comes about, over all the ClusterQueues that queue-steward keeps.
                items:
                  properties:
                    allocatable:
                      description: What the flavor's nodes offer.
                      type: string
                    daemonSets:
                      description: Less what their DaemonSets request.
                      type: string
                    delayed:
                      description: Plus what has been lost for less than lossDelay, or cannot be counted now.
                      type: string
                    delayedSince:
                      description: When the latest of those losses began, so that a restart does not begin lossDelay again.
                      format: date-time
                      nullable: true
                      type: string
                    draining:
                      description: Less what running work holds under another flavor. Negative in the flavor that is given quota for such work.
                      type: string
                    flavor:
                      description: The ResourceFlavor.
                      type: string
                    minimum:
                      description: Plus what minimumQuota adds.
                      type: string
                    otherQueues:
                      description: Less the quota of ClusterQueues that are not ours.
                      type: string
                    quota:
                      description: The nominal quota.
                      type: string
                    resource:
                      description: Such as nvidia.com/gpu.
                      type: string
                    scalable:
                      description: Plus what autoscalers can add.
                      type: string
                    unavailable:
                      description: Less what is free on cordoned and unready nodes.
                      type: string
                  required:
                  - allocatable
                  - flavor
                  - quota
                  - resource
                  type: object
                type: array
              summary:
                description: The columns of `kubectl get -o wide`.
                nullable: true
                properties:
                  accelerators:
                    description: The first few accelerators that quota counts, over all flavors, such as "16 nvidia.com/gpu".
                    type: string
                  teams:
                    description: The names of the first few teams.
                    type: string
                type: object
              teams:
                description: Each team's nominal quota.
                items:
                  properties:
                    budgets:
                      description: What is left of its budgets, while their records can be read.
                      items:
                        properties:
                          hours:
                            description: The budget.
                            format: double
                            type: number
                          leftHours:
                            description: Zero once it is spent.
                            format: double
                            type: number
                          per:
                            description: Day, Week or Month.
                            type: string
                          resource:
                            description: Such as nvidia.com/gpu.
                            type: string
                          team:
                            description: Whose budget it is.
                            type: string
                          until:
                            description: When the period ends.
                            format: date-time
                            type: string
                          usedHours:
                            description: What the team has held in this period.
                            format: double
                            type: number
                        required:
                        - hours
                        - leftHours
                        - per
                        - resource
                        - team
                        - until
                        - usedHours
                        type: object
                      type: array
                    department:
                      description: The department in whose Cohort its queue is.
                      nullable: true
                      type: string
                    fairShare:
                      description: Under fairSharing.betweenTeams, its weight when busy teams split idle hardware.
                      nullable: true
                      type: string
                    name:
                      description: The team, and its ClusterQueue.
                      type: string
                    namespaces:
                      description: How many managed namespaces it has.
                      format: int64
                      type: integer
                    nextChange:
                      description: The next time that one of its guarantees begins or ends.
                      nullable: true
                      properties:
                        at:
                          description: When it happens.
                          format: date-time
                          type: string
                        change:
                          description: Begins or Ends.
                          type: string
                        guarantee:
                          description: What is guaranteed, such as "2 nodes of nvidia-h100".
                          type: string
                        team:
                          description: Whose guarantee it is.
                          type: string
                      required:
                      - at
                      - change
                      - guarantee
                      - team
                      type: object
                    quota:
                      additionalProperties:
                        type: string
                      default: {}
                      description: By resource, over all flavors. Accelerators, cpu and memory, up to 16 in all.
                      type: object
                  required:
                  - name
                  - namespaces
                  type: object
                type: array
            type: object
        required:
        - spec
        title: DataScienceStack
        type: object
        x-kubernetes-preserve-unknown-fields: true
        x-kubernetes-validations:
        - message: the DataScienceStack must be named default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources:
      status: {}
