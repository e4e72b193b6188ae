apiVersion: v1
kind: ServiceAccount
metadata:
  name: queue-steward
  namespace: queue-steward
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-steward
rules:
  # Our own resource.
  - apiGroups: [queue-steward.io]
    resources: [datasciencestacks]
    verbs: [get, list, watch]
  - apiGroups: [queue-steward.io]
    resources: [datasciencestacks/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]

  # What is installed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [operators.coreos.com]
    resources: [clusterserviceversions, operatorconditions]
    verbs: [list, watch]
  - apiGroups: [olm.operatorframework.io]
    resources: [clusterextensions]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [watch]
  - apiGroups: [operator.openshift.io]
    resources: [jobsetoperators, leaderworkersetoperators]
    resourceNames: [cluster]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [featuregates]
    resourceNames: [cluster]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [list, watch]

  # The hardware.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [machine.openshift.io]
    resources: [machines, machinesets]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinesets]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks]
    verbs: [get, list, watch]

  # What teams have spent of their budgets.
  - apiGroups: [queue-steward.io]
    resources: [usagerecords]
    verbs: [list, watch]

  # What we keep.
  - apiGroups: [kueue.openshift.io]
    resources: [kueues]
    resourceNames: [cluster]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, resourceflavors]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [cohorts, topologies]
    verbs: [list, watch, create, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloadpriorityclasses]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, patch]

  # adminGroups, viewerGroups, and the label of Kueue's viewer role.
  # Labelling a role takes holding its rules.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [queue-steward-batch-admins, queue-steward-viewers]
    verbs: [list, watch, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [kueue-batch-admin-role, queue-steward-viewer]
    verbs: [bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [kueue-clusterqueue-viewer-role]
    verbs: [list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues/status]
    verbs: [get]

  # Whether a change would disturb running work.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [list]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [list]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [list]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list]

  # The steering webhook: where a job's volumes are.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]

  # The notebook webhook.
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles]
    verbs: [get, list, watch]

  # The caBundle of our own webhooks. The bundle leaves this out, since OLM sets it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [00-queue-steward, queue-steward]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [queue-steward]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queue-steward
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: queue-steward
subjects:
  - kind: ServiceAccount
    name: queue-steward
    namespace: queue-steward
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: queue-steward
  namespace: queue-steward
rules:
  # Leader election. A create carries no name, so it cannot be limited to one.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [queue-steward]
    verbs: [get, update]
  # Compiling a device selector is a dry-run create.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [create]
  # The webhooks' certificate. It is created by an apply, which carries its name.
  # The bundle leaves this out too.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [queue-steward-webhook-tls]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: queue-steward
  namespace: queue-steward
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: queue-steward
subjects:
  - kind: ServiceAccount
    name: queue-steward
    namespace: queue-steward
---
# For the stack's viewerGroups, and bound to nobody else. Every kind in it is cluster-scoped.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-steward-viewer
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - admissionchecks
      - clusterqueues
      - cohorts
      - resourceflavors
      - topologies
      - workloadpriorityclasses
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
