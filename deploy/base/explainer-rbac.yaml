apiVersion: v1
kind: ServiceAccount
metadata:
  name: queue-steward-explainer
  namespace: queue-steward
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-steward-explainer
rules:
  # What `explain` reads.
  - apiGroups: [""]
    resources: [events, limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, resourcequotas, serviceaccounts]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloadpriorityclasses, workloads]
    verbs: [list, watch]
  - apiGroups: [kueue.openshift.io]
    resources: [kueues]
    verbs: [list, watch]
  - apiGroups: [queue-steward.io]
    resources: [datasciencestacks]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinesets]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, notebooks, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [list, watch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [list, watch]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [list]

  # Its answers.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]

  # The record of who held what.
  - apiGroups: [queue-steward.io]
    resources: [usagerecords]
    verbs: [get, list, create, patch, delete]

  # The webhook that answers reviews, which it makes from the shipped one. OLM names that at random.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [list, watch]
  # OpenShift lets only those change an object's owner who may delete it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [queue-steward-explainer]
    verbs: [get, list, watch, create, patch, delete]

  # The caBundle of its own webhooks. The bundle leaves this out, since OLM sets it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [queue-steward-explainer]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queue-steward-explainer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: queue-steward-explainer
subjects:
  - kind: ServiceAccount
    name: queue-steward-explainer
    namespace: queue-steward
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: queue-steward-explainer
  namespace: queue-steward
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [queue-steward-explainer]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [queue-steward-explainer-tls]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: queue-steward-explainer
  namespace: queue-steward
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: queue-steward-explainer
subjects:
  - kind: ServiceAccount
    name: queue-steward-explainer
    namespace: queue-steward
---
# Whoever has edit or admin in a namespace may ask about that namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-steward-explainer-user
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [queue-steward.io]
    resources: [queuereviews]
    verbs: [create]
