package sandbox

import (
	"strings"
	"time"
)

// Options change what the control planes do.
type Options struct {
	// Charts prepares the clusters for other people's charts:
	//   - An API server dials nothing but etcd, and calls no admission webhook.
	//   - Load balancers get an address.
	//   - Only FateAnnotation decides a pod's fate, and not the words in its image.
	//   - The audit log holds only writes, each with the object that the server returned.
	Charts bool
	// JobTime, if set, has every Job succeed after so long, with no pod. It then never expires.
	JobTime time.Duration
}

// audited is a second administrator, and the only user whose requests are logged.
const audited = "audited"

func (o Options) auditPolicy() string {
	rule := "level: Metadata"
	if o.Charts {
		rule = "level: RequestResponse, omitManagedFields: true, verbs: [create, update, patch, delete, deletecollection]"
	}
	return "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{users: [" + audited + "], " + rule + "}]"
}

// noEgress sends the calls to webhooks, aggregated servers and nodes to a proxy whose socket nobody makes.
// The proxy would be the one to resolve names, so no DNS query leaves either.
const noEgress = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: no-egress.sock}}}
- name: controlplane
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: no-egress.sock}}}
`

func (o Options) serverFlags() []string {
	const privileged, disabled = "--allow-privileged=true", "--disable-admission-plugins=TaintNodesByCondition"
	if !o.Charts {
		return []string{privileged, disabled}
	}
	return []string{
		privileged, disabled + ",MutatingAdmissionWebhook,ValidatingAdmissionWebhook", "--egress-selector-config-file=egress.yaml",
		// These two only cost time, on loopback and with one client.
		"--enable-priority-and-fairness=false", "--feature-gates=APIResponseCompression=false",
	}
}

// env trades memory for time where large CRDs keep the garbage collector busy.
func (o Options) env() []string {
	if !o.Charts {
		return nil
	}
	return []string{"GOGC=400", "GOMEMLIMIT=1500MiB"}
}

func (o Options) controllers() string {
	names := []string{
		"deployment", "replicaset", "statefulset", "daemonset", "namespace", "garbagecollector", "serviceaccount", "pvc-protection", "disruption",
	}
	if o.Charts {
		names = append(names, "pv-protection", "replicationcontroller")
	}
	if o.JobTime == 0 {
		names = append(names, "job", "ttl-after-finished")
	}
	return strings.Join(names, ",")
}
