package cluster

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig finds clusters among the contexts of the operator's kubeconfig,
// which it reads again when that changes.
type Kubeconfig struct {
	// Path may be empty, for $KUBECONFIG or ~/.kube/config.
	Path string
	// ExecPlugins lists the commands that may be run for credentials.
	ExecPlugins []string

	mu      sync.Mutex // guards the rest
	loaded  *clientcmdapi.Config
	version string
}

// Load returns the kubeconfig.
func (k *Kubeconfig) Load() (*clientcmdapi.Config, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = k.Path, nil
	version := ""
	for _, name := range rules.GetLoadingPrecedence() {
		if info, err := os.Stat(name); err == nil {
			version += fmt.Sprint(info.ModTime().UnixNano(), info.Size(), ";")
		}
	}
	if k.loaded == nil || version != k.version {
		loaded, err := rules.Load()
		if err != nil {
			return nil, fmt.Errorf("reading the kubeconfig: %w", err)
		}
		k.loaded, k.version = loaded, version
	}
	return k.loaded, nil
}

// Connect returns the settings for the context that has a cluster's name.
func (k *Kubeconfig) Connect(cluster string) (*rest.Config, error) {
	loaded, err := k.Load()
	if err != nil {
		return nil, err
	}
	if loaded.Contexts[cluster] == nil {
		return nil, fmt.Errorf("the kubeconfig has no context %q; add one, or rename the MemberCluster", cluster)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*loaded, cluster, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("context %q: %w", cluster, err)
	}
	if plugin := config.ExecProvider; plugin != nil && !slices.Contains(k.ExecPlugins, plugin.Command) {
		return nil, fmt.Errorf("context %q runs %s for its credentials; allow that with --allow-exec-plugin", cluster, plugin.Command)
	}
	return config, nil
}
