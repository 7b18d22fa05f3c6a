clusterName: conformance
