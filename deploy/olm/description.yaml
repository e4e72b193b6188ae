# What only the ClusterServiceVersion says. `cargo run --example manifests` adds the rest from
# deploy/base, the CRD and Cargo.toml, and writes deploy/bundle.
metadata:
  annotations:
    capabilities: Basic Install
    categories: AI/Machine Learning
    operatorframework.io/suggested-namespace: queue-steward
    features.operators.openshift.io/fips-compliant: "false"
    features.operators.openshift.io/proxy-aware: "false"
    features.operators.openshift.io/tls-profiles: "false"
    features.operators.openshift.io/token-auth-aws: "false"
    features.operators.openshift.io/token-auth-azure: "false"
    features.operators.openshift.io/token-auth-gcp: "false"
spec:
  displayName: Queue Steward
  description: |
    Keeps the `Kueue` resource in step with the installed kueue-operator release, the job operators
    beside it, the DRA drivers and the feature gates, and says why each setting is what it is. It
    can also keep flavors and queues that fit the hardware, shares their quota among teams, and
    applies hardware profiles to notebooks.

    Create a `DataScienceStack` named `default` to start. kueue-operator may be installed before or
    after; until it is, the stack reports `KueueOperatorNotInstalled`.

    Uninstalling leaves Kueue, its queues and every workload as they are.
  keywords: [kueue, batch, quota, gpu, dra]
  maturity: alpha
  minKubeVersion: 1.29.0
  provider:
    name: queue-steward
  icon:
    - mediatype: image/svg+xml
      base64data: PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIHZpZXdCb3g9IjAgMCA4IDgiPjxyZWN0IHdpZHRoPSI4IiBoZWlnaHQ9IjgiIHJ4PSIxIiBmaWxsPSIjMjQ2Ii8+PHBhdGggZD0iTTEgM2gxdjJIMXptMiAwaDF2Mkgzem0yLTEgMiAyLTIgMnoiIGZpbGw9IiNmZmYiLz48L3N2Zz4=
  installModes:
    - {type: OwnNamespace, supported: false}
    - {type: SingleNamespace, supported: false}
    - {type: MultiNamespace, supported: false}
    - {type: AllNamespaces, supported: true}
  # Nothing is required: OLM would then pick kueue-operator's catalog, channel and namespace.
  customresourcedefinitions:
    owned:
      - displayName: Data Science Stack
        # Each descriptor's description comes from the CRD.
        specDescriptors:
          - path: components.kueue.managementState
            displayName: Management state
            x-descriptors:
              - urn:alm:descriptor:com.tectonic.ui:select:Managed
              - urn:alm:descriptor:com.tectonic.ui:select:Unmanaged
              - urn:alm:descriptor:com.tectonic.ui:select:Removed
          - path: components.kueue.autoCreateQueues
            displayName: Create queues
            x-descriptors:
              - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
          - path: components.kueue.defaultClusterQueueName
            displayName: ClusterQueue name
            x-descriptors:
              - urn:alm:descriptor:com.tectonic.ui:text
          - path: components.kueue.defaultLocalQueueName
            displayName: LocalQueue name
            x-descriptors:
              - urn:alm:descriptor:com.tectonic.ui:text
          - path: components.kueue.flavors.by
            displayName: One flavor for each
            x-descriptors:
              - urn:alm:descriptor:com.tectonic.ui:select:Vendor
              - urn:alm:descriptor:com.tectonic.ui:select:Model
              - urn:alm:descriptor:com.tectonic.ui:select:Pool
          - path: components.kueue.flavors.topology
            displayName: Topology levels
          - path: components.kueue.capacity
            displayName: What counts as capacity
          - path: components.kueue.sharing
            displayName: Teams and their shares
          - path: components.kueue.priorities
            displayName: Priorities
          - path: components.kueue.minimumQuota
            displayName: Minimum quota
          - path: components.kueue.adminGroups
            displayName: Administrator groups
          - path: components.kueue.frameworks.enable
            displayName: Frameworks to turn on
          - path: components.kueue.frameworks.disable
            displayName: Frameworks to keep off
          - path: components.kueue.dra.discovery
            displayName: Device discovery
            x-descriptors:
              - urn:alm:descriptor:com.tectonic.ui:select:Auto
              - urn:alm:descriptor:com.tectonic.ui:select:Disabled
          - path: components.kueue.dra.deviceClassMappings
            displayName: Device class mappings
            x-descriptors:
              - urn:alm:descriptor:com.tectonic.ui:advanced
          - path: components.kueue.legacyConfig.namespace
            displayName: Namespace of an earlier Kueue
            x-descriptors:
              - urn:alm:descriptor:io.kubernetes:Namespace
        statusDescriptors:
          - path: conditions
            displayName: Conditions
            x-descriptors:
              - urn:alm:descriptor:io.kubernetes.conditions
          - path: frameworks
            displayName: Frameworks in force
          - path: operators
            displayName: Operators found
          - path: decisions
            displayName: Decisions
      - displayName: Queue Review
      - displayName: Usage Record
