package simkube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
)

func heapSize() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestClustersShareALargeDefinition(t *testing.T) {
	const size, address = 1 << 20, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	definition := fmt.Sprintf(`{"metadata":{"name":"widgets.example.com"},"spec":{"versions":[{"schema":%q}]}}`, strings.Repeat("x", size))
	before := heapSize()
	clusters := make([]*Cluster, 20)
	for i := range clusters {
		clusters[i] = New(fmt.Sprint("cluster-", i))
		clusters[i].ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, address, strings.NewReader(definition)))
	}
	runtime.GC() // Empties the encoder's pool.
	if growth := heapSize() - before; growth > 4*size {
		t.Errorf("%d clusters take %d bytes for a definition of %d", len(clusters), growth, size)
	}
	for _, c := range clusters {
		reply := httptest.NewRecorder()
		if c.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, address, nil)); reply.Body.Len() < size {
			t.Fatalf("%s has lost it: %s", c.Name, reply.Body)
		}
	}
}
