package sandbox

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
)

// Simulate serves each handler, such as a simkube.Cluster, on a loopback port of its own, over TLS and HTTP/2.
func Simulate(ctx context.Context, dir string, clusters map[string]http.Handler) (*Fleet, error) {
	pair, certificate, err := selfSigned()
	if err != nil {
		return nil, err
	}
	byAddress := map[string]http.Handler{}
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			byAddress[r.Context().Value(http.LocalAddrContextKey).(net.Addr).String()].ServeHTTP(w, r)
		}),
	}
	f := &Fleet{Kubeconfig: filepath.Join(dir, "kubeconfig"), Clusters: map[string]*rest.Config{}, stop: func() { _ = server.Close() }}
	var listeners []net.Listener
	for name, handler := range clusters {
		var listener net.Listener
		if listener, err = (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
			break
		}
		listeners, byAddress[listener.Addr().String()] = append(listeners, listener), handler
		f.Clusters[name] = &rest.Config{Host: "https://" + listener.Addr().String(), BearerToken: "any", QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}
	}
	for _, listener := range listeners {
		f.running.Go(func() { _ = server.ServeTLS(listener, "", "") })
	}
	if err = errors.Join(err, os.MkdirAll(dir, 0o755), WriteKubeconfig(f.Kubeconfig, f.Clusters)); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// selfSigned has an elliptic key: a thousand RSA handshakes would be most of a benchmark.
func selfSigned() (pair tls.Certificate, encoded []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pair, nil, err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, Subject: pkix.Name{CommonName: "sandbox"},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

// HasControlPlane reports whether the programs of a real one are installed.
func HasControlPlane() bool {
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		if _, err := Program(name); err != nil {
			return false
		}
	}
	return true
}
