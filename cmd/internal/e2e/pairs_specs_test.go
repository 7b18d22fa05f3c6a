package e2e

import (
	"math/rand/v2"
	"regexp"
	"strings"
)

// specimen is a kind, and its manifests. Each <a|b|c> in body is a choice.
type specimen struct {
	apiVersion, kind, address string
	body                      string
}

const containerChoices = `{name: main, image: "<web:1|web:2|web|web:latest|host:5000/web>", <||imagePullPolicy: Never,>
	<|args: [a],|args: [b, a],> <|resources: {},|resources: {limits: {cpu: 0.5}},|resources: {requests: {memory: 1024Mi}},>
	<|env: [{name: A, value: "1"}],|env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: B}],|
		env: [{name: A, value: "1"}, {name: B, value: b}, {name: A, value: "2"}],|env: [{name: B, value: ""}, {name: A, value: "2"}],|env: [{name: A, value: "2"}, {name: B}],>
	<|ports: [{containerPort: 80}],|ports: [{containerPort: 80, name: a}, {containerPort: 80, name: b}],|ports: [{containerPort: 80, protocol: UDP}, {containerPort: 80}],>
	<|livenessProbe: {httpGet: {port: 80}},|livenessProbe: {exec: {command: [ok]}, periodSeconds: 3},|livenessProbe: {tcpSocket: {port: 80}},>
	<|securityContext: {runAsUser: 0},|securityContext: {capabilities: {drop: [ALL]}},>}`

const podChoices = `metadata: {labels: {app: NAME, <|tier: a|tier: b>}, <|annotations: {a: b}>}, spec: {nodeSelector: {<lacks: this|none: here|lacks: this, none: here>},
	containers: [` + containerChoices + `, <|{name: side, image: "side:1"}>], <|serviceAccountName: a,|serviceAccountName: b,|serviceAccount: c,>
	<|volumes: [{name: v}],|volumes: [{name: v, emptyDir: {}}],|volumes: [{name: v, configMap: {name: c}}],|volumes: [{name: v, secret: {secretName: s}}],>
	<|imagePullSecrets: [{name: a}],|imagePullSecrets: [{name: a}, {name: a}],|imagePullSecrets: [{}],> <|dnsPolicy: Default,>
	<|hostAliases: [{ip: 192.0.2.1, hostnames: [a]}],|hostAliases: [{ip: 192.0.2.1, hostnames: [a]}, {ip: 192.0.2.1, hostnames: [b]}],>
	<|tolerations: [{key: a, operator: Exists}],|tolerations: [],> `

const (
	ownSelector  = `selector: {matchLabels: {app: NAME}}, `
	metadataMore = `<|labels: {a: b},|labels: {a: c, d: e},> <|annotations: {a: b}>`
)

var specimens = []specimen{
	{"apps/v1", "Deployment", "/apis/apps/v1/namespaces/NS/deployments", `spec: {replicas: 0, ` + ownSelector + `template: {` + podChoices + `}}, <|minReadySeconds: 5,>
		<|strategy: {},|strategy: {type: Recreate},|strategy: {type: RollingUpdate},|strategy: {rollingUpdate: {maxSurge: 2}},> <|revisionHistoryLimit: 0>}`},
	{"apps/v1", "StatefulSet", "/apis/apps/v1/namespaces/NS/statefulsets", `spec: {replicas: 0, ` + ownSelector + `template: {` + podChoices + `}},
		<|serviceName: a,> <|podManagementPolicy: Parallel,> <|persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},>
		<|volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],>
		<|updateStrategy: {type: OnDelete}|updateStrategy: {type: RollingUpdate}|updateStrategy: {rollingUpdate: {partition: 1}}>}`},
	{"apps/v1", "DaemonSet", "/apis/apps/v1/namespaces/NS/daemonsets", `spec: {` + ownSelector + `template: {` + podChoices + `}},
		<|updateStrategy: {type: OnDelete}|updateStrategy: {rollingUpdate: {maxUnavailable: 2}}>}`},
	{"batch/v1", "CronJob", "/apis/batch/v1/namespaces/NS/cronjobs", `spec: {suspend: true, schedule: "<@daily|@hourly>", <|concurrencyPolicy: Forbid,>
		jobTemplate: {spec: {<|backoffLimit: 0,> template: {` + podChoices + `restartPolicy: <Never|OnFailure>}}}}}`},
	{"batch/v1", "Job", "/apis/batch/v1/namespaces/NS/jobs", `spec: {suspend: true, <|parallelism: 1,|parallelism: 3,> <|completions: 2,|completions: 3,>
		<|backoffLimit: 1,> template: {spec: {restartPolicy: Never, containers: [{name: main, image: "<job:1|job:2>"}]}}}`},
	{"v1", "Service", "/api/v1/namespaces/NS/services", `spec: {<|selector: {app: a},|selector: {app: a, tier: b},>
		<|clusterIP: None,|clusterIP: "",|type: ClusterIP,|type: NodePort,|type: NodePort, externalTrafficPolicy: Local,|type: LoadBalancer,|
			type: LoadBalancer, externalTrafficPolicy: Local,|type: LoadBalancer, allocateLoadBalancerNodePorts: false,|type: ExternalName, externalName: db.example.com,>
		<|sessionAffinity: ClientIP,|sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 9}},> <|internalTrafficPolicy: Local,>
		<|ipFamilyPolicy: PreferDualStack,> <|publishNotReadyAddresses: true,>
		ports: [<{port: 80}|{port: 80, targetPort: web}|{port: 81}|{port: 80, name: a}, {port: 80, name: b, protocol: UDP}|{port: 81, name: a}, {port: 80, name: b}>]}`},
	{"v1", "ConfigMap", "/api/v1/namespaces/NS/configmaps", `<|data: {a: b}|data: {a: "", c: d}|data: {}>NEWLINE<|binaryData: {e: Zg==}>NEWLINE<||immutable: true>`},
	{"v1", "Secret", "/api/v1/namespaces/NS/secrets", `<|data: {a: Yg==}|data: {a: Yw==, c: ZA==}>NEWLINE<|type: Opaque|type: example.com/key>NEWLINE<||immutable: true>`},
	{"v1", "ServiceAccount", "/api/v1/namespaces/NS/serviceaccounts", `<|automountServiceAccountToken: false>NEWLINE<|imagePullSecrets: [{name: a}]>NEWLINE<|secrets: [{name: a}, {name: a}]>`},
	{"v1", "PersistentVolumeClaim", "/api/v1/namespaces/NS/persistentvolumeclaims", `spec: {accessModes: [<ReadWriteOnce|ReadWriteMany>], <|storageClassName: a,|storageClassName: "",>
		<|volumeMode: Block,> resources: {requests: {storage: <1Gi|1024Mi>}}}`},
	{"networking.k8s.io/v1", "NetworkPolicy", "/apis/networking.k8s.io/v1/namespaces/NS/networkpolicies", `spec: {podSelector: {<|matchLabels: {a: b}>},
		<|ingress: [],|ingress: [{}],|ingress: [{ports: [{port: 80}]}],> <|egress: [{}],|egress: [{ports: [{port: 53, protocol: UDP}]}],> <|policyTypes: [Ingress]|policyTypes: [Ingress, Egress]>}`},
	{"networking.k8s.io/v1", "Ingress", "/apis/networking.k8s.io/v1/namespaces/NS/ingresses", `spec: {<|ingressClassName: a,> <|tls: [{hosts: [a.example.com]}],>
		<defaultBackend: {service: {name: a, port: {number: 80}}}|defaultBackend: {service: {name: a, port: {name: web}}}|defaultBackend: {resource: {kind: Bucket, name: a}}|
			rules: [{host: a.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}]}}]>}`},
	{"autoscaling/v2", "HorizontalPodAutoscaler", "/apis/autoscaling/v2/namespaces/NS/horizontalpodautoscalers", `spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: <a|b>},
		maxReplicas: 5, <|minReplicas: 2,> <|metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1024Mi}}}],>
		<|behavior: {scaleDown: {stabilizationWindowSeconds: 9}}|behavior: {scaleUp: {selectPolicy: Disabled}}>}`},
	{"policy/v1", "PodDisruptionBudget", "/apis/policy/v1/namespaces/NS/poddisruptionbudgets", `spec: {selector: {matchLabels: {app: <a|b>}}, <minAvailable: 1|minAvailable: 50%|maxUnavailable: 0>}`},
	{"rbac.authorization.k8s.io/v1", "RoleBinding", "/apis/rbac.authorization.k8s.io/v1/namespaces/NS/rolebindings", `roleRef: {<|apiGroup: "",|apiGroup: rbac.authorization.k8s.io,> kind: Role, name: <a|b>}NEWLINE` +
		`<|subjects: []|subjects: [{kind: User, name: a}]|subjects: [{kind: ServiceAccount, name: a}, {kind: Group, name: b}]>`},
	{"scheduling.k8s.io/v1", "PriorityClass", "/apis/scheduling.k8s.io/v1/priorityclasses", `value: <1|2>NEWLINE<|preemptionPolicy: Never>NEWLINE<|description: words>`},
	{"storage.k8s.io/v1", "StorageClass", "/apis/storage.k8s.io/v1/storageclasses", `provisioner: example.com/<a|b>NEWLINE<|reclaimPolicy: Retain>NEWLINE<|parameters: {a: b}>NEWLINE` +
		`<|volumeBindingMode: WaitForFirstConsumer>NEWLINE<|allowVolumeExpansion: true>`},
}

var choice = regexp.MustCompile(`<[^<>]*>`)

// draw returns two manifests that differ in up to three choices.
func (s specimen) draw(random *rand.Rand, name string) (first, second string) {
	id := "name: NAME, "
	if strings.Contains(s.address, "/NS/") {
		id += "namespace: NS, "
	}
	text := "apiVersion: " + s.apiVersion + "NEWLINEkind: " + s.kind + "NEWLINEmetadata: {" + id + metadataMore + "}NEWLINE" + s.body
	text = strings.NewReplacer("\n", " ", "\t", "", "NEWLINE", "\n", "NAME", name).Replace(text)
	picks := make([]int, len(choice.FindAllString(text, -1)))
	fill := func() string {
		rest := picks
		return choice.ReplaceAllStringFunc(text, func(options string) string {
			all, pick := strings.Split(options[1:len(options)-1], "|"), rest[0]
			rest = rest[1:]
			return all[pick%len(all)]
		})
	}
	for i := range picks {
		picks[i] = random.IntN(1 << 20)
	}
	first = fill()
	for second = first; second == first; second = fill() {
		for range 1 + random.IntN(3) {
			picks[random.IntN(len(picks))] = random.IntN(1 << 20)
		}
	}
	return first, second
}
