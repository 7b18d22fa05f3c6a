identity: "62df7b17-b457-4489-9eb7-0fd118efaf16"
objects:
  configmaps/app:
    apiVersion: v1
    data:
      cluster: production
    kind: ConfigMap
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275079"
        fleetwave.dev/hash: "3fbf72d3ad132fe0b8e0286096380e7c"
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:19Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:cluster: {}
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:19Z"
      name: app
      namespace: mid-run
      resourceVersion: "712"
      uid: "736dcee2-7957-4911-a5ad-c1f57ed542db"
  deployments/web:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      annotations:
        deployment.kubernetes.io/revision: "1"
        fleetwave.dev/grant: "6jdhjz5b/1798275079"
        fleetwave.dev/hash: "27d157031b48003d151c604921c7605f"
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:20Z"
      generation: 1
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: apps/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
          f:spec:
            f:selector: {}
            f:template:
              f:metadata:
                f:annotations:
                  f:checksum/session: {}
                f:labels:
                  f:app: {}
              f:spec:
                f:containers:
                  "k:{\"name\":\"main\"}":
                    ".": {}
                    f:image: {}
                    f:name: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:20Z"
      - apiVersion: apps/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:deployment.kubernetes.io/revision: {}
          f:status:
            f:availableReplicas: {}
            f:conditions:
              ".": {}
              "k:{\"type\":\"Available\"}":
                ".": {}
                f:lastTransitionTime: {}
                f:lastUpdateTime: {}
                f:message: {}
                f:reason: {}
                f:status: {}
                f:type: {}
              "k:{\"type\":\"Progressing\"}":
                ".": {}
                f:lastTransitionTime: {}
                f:lastUpdateTime: {}
                f:message: {}
                f:reason: {}
                f:status: {}
                f:type: {}
            f:observedGeneration: {}
            f:readyReplicas: {}
            f:replicas: {}
            f:updatedReplicas: {}
        manager: kube-controller-manager
        operation: Update
        subresource: status
        time: "2026-12-26T08:51:20Z"
      name: web
      namespace: mid-run
      resourceVersion: "736"
      uid: e352e4a2-014e-4642-a039-6f8c6be4dcca
    spec:
      progressDeadlineSeconds: 600
      replicas: 1
      revisionHistoryLimit: 10
      selector:
        matchLabels:
          app: web
      strategy:
        rollingUpdate:
          maxSurge: "25%"
          maxUnavailable: "25%"
        type: RollingUpdate
      template:
        metadata:
          annotations:
            checksum/session: bc4173a7f68f1c0045db3f649901df16c460dae9f2b3ff270d17bee6d6788bc0
          labels:
            app: web
        spec:
          containers:
          - image: web:1
            imagePullPolicy: IfNotPresent
            name: main
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
          dnsPolicy: ClusterFirst
          restartPolicy: Always
          schedulerName: default-scheduler
          securityContext: {}
          terminationGracePeriodSeconds: 30
    status:
      availableReplicas: 1
      conditions:
      - lastTransitionTime: "2026-12-26T08:51:20Z"
        lastUpdateTime: "2026-12-26T08:51:20Z"
        message: Deployment has minimum availability.
        reason: MinimumReplicasAvailable
        status: "True"
        type: Available
      - lastTransitionTime: "2026-12-26T08:51:20Z"
        lastUpdateTime: "2026-12-26T08:51:20Z"
        message: "ReplicaSet \"web-54494dc7c5\" has successfully progressed."
        reason: NewReplicaSetAvailable
        status: "True"
        type: Progressing
      observedGeneration: 1
      readyReplicas: 1
      replicas: 1
      updatedReplicas: 1
  jobs/migrate:
    apiVersion: batch/v1
    kind: Job
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275079"
        fleetwave.dev/hash: ec803ac7ba4117b0419ccd14d4acf8cd
        fleetwave.dev/placement: mid-run
        helm.sh/hook: pre-install,pre-upgrade
      creationTimestamp: "2026-12-26T08:51:19Z"
      generation: 1
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: batch/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
              f:helm.sh/hook: {}
            f:labels:
              f:fleetwave.dev/installation: {}
          f:spec:
            f:backoffLimit: {}
            f:template:
              f:spec:
                f:containers:
                  "k:{\"name\":\"main\"}":
                    ".": {}
                    f:image: {}
                    f:name: {}
                f:restartPolicy: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:19Z"
      - apiVersion: batch/v1
        fieldsType: FieldsV1
        fieldsV1:
          f:status:
            f:completionTime: {}
            f:conditions: {}
            f:ready: {}
            f:startTime: {}
            f:succeeded: {}
            f:terminating: {}
            f:uncountedTerminatedPods: {}
        manager: kube-controller-manager
        operation: Update
        subresource: status
        time: "2026-12-26T08:51:20Z"
      name: migrate
      namespace: mid-run
      resourceVersion: "724"
      uid: "519394f4-eaa7-45a0-ac41-af89372eca06"
    spec:
      backoffLimit: 0
      completionMode: NonIndexed
      completions: 1
      manualSelector: false
      parallelism: 1
      podReplacementPolicy: TerminatingOrFailed
      selector:
        matchLabels:
          batch.kubernetes.io/controller-uid: "519394f4-eaa7-45a0-ac41-af89372eca06"
      suspend: false
      template:
        metadata:
          labels:
            batch.kubernetes.io/controller-uid: "519394f4-eaa7-45a0-ac41-af89372eca06"
            batch.kubernetes.io/job-name: migrate
            controller-uid: "519394f4-eaa7-45a0-ac41-af89372eca06"
            job-name: migrate
        spec:
          containers:
          - image: migrate:1
            imagePullPolicy: IfNotPresent
            name: main
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
          dnsPolicy: ClusterFirst
          restartPolicy: Never
          schedulerName: default-scheduler
          securityContext: {}
          terminationGracePeriodSeconds: 30
    status:
      completionTime: "2026-12-26T08:51:20Z"
      conditions:
      - lastProbeTime: "2026-12-26T08:51:20Z"
        lastTransitionTime: "2026-12-26T08:51:20Z"
        message: Reached expected number of succeeded pods
        reason: CompletionsReached
        status: "True"
        type: SuccessCriteriaMet
      - lastProbeTime: "2026-12-26T08:51:20Z"
        lastTransitionTime: "2026-12-26T08:51:20Z"
        message: Reached expected number of succeeded pods
        reason: CompletionsReached
        status: "True"
        type: Complete
      ready: 0
      startTime: "2026-12-26T08:51:19Z"
      succeeded: 1
      terminating: 0
      uncountedTerminatedPods: {}
  namespaces/NS:
    apiVersion: v1
    kind: Namespace
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275079"
        fleetwave.dev/hash: "8e3991c381dcbecc2f495754faee8086"
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:19Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
        kubernetes.io/metadata.name: mid-run
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:19Z"
      name: mid-run
      resourceVersion: "709"
      uid: a78fd05d-5cd0-46ab-a4b1-1f00724bd260
    spec:
      finalizers:
      - kubernetes
    status:
      phase: Active
  secrets/bootstrap:
    apiVersion: v1
    data:
      token: ZXhhbXBsZQ==
    kind: Secret
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275079"
        fleetwave.dev/hash: "98504290ad23ebec4fab7fec02ab0077"
        fleetwave.dev/placement: mid-run
        helm.sh/hook: pre-install
        helm.sh/hook-weight: "-1"
      creationTimestamp: "2026-12-26T08:51:19Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:token: {}
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
              f:helm.sh/hook: {}
              f:helm.sh/hook-weight: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:19Z"
      name: bootstrap
      namespace: mid-run
      resourceVersion: "714"
      uid: "808d2f01-020a-4e4e-b5aa-901f7991a33d"
    type: Opaque
  secrets/db:
    apiVersion: v1
    data:
      password: ZXhhbXBsZQ==
    kind: Secret
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275079"
        fleetwave.dev/hash: fcd9d7e9606d24485e929b0c8b612e75
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:19Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:password: {}
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:19Z"
      name: db
      namespace: mid-run
      resourceVersion: "713"
      uid: "502e2373-a6d8-4e93-8278-b54ef6503fda"
    type: Opaque
  secrets/session:
    apiVersion: v1
    data:
      key: RWtuZTFpZHJEZXlEcFlkbw==
    kind: Secret
    metadata:
      annotations:
        fleetwave.dev/grant: "6jdhjz5b/1798275079"
        fleetwave.dev/hash: a8bd10a4fe02e8dada8c62ea8861c3e1
        fleetwave.dev/placement: mid-run
      creationTimestamp: "2026-12-26T08:51:19Z"
      labels:
        fleetwave.dev/installation: e2b9871fcf026f4f
      managedFields:
      - apiVersion: v1
        fieldsType: FieldsV1
        fieldsV1:
          f:data:
            f:key: {}
          f:metadata:
            f:annotations:
              f:fleetwave.dev/grant: {}
              f:fleetwave.dev/hash: {}
              f:fleetwave.dev/placement: {}
            f:labels:
              f:fleetwave.dev/installation: {}
        manager: fleetwave
        operation: Apply
        time: "2026-12-26T08:51:19Z"
      name: session
      namespace: mid-run
      resourceVersion: "711"
      uid: "93280944-28cd-4e98-bd3c-e843e08fe231"
    type: Opaque
