package credentials

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// PluginDeadline is how long a credential plugin may take.
const PluginDeadline = 30 * time.Second

// WithPlugins runs the credential plugins that a source's settings name, and puts what they issue in their place.
// client-go would run them with no deadline, so that one which hangs would silence its clusters for good.
func WithPlugins(ctx context.Context, source Source, deadline time.Duration) Source {
	all := &plugins{byCall: map[string]*plugin{}}
	return func(cluster string) (*rest.Config, error) {
		config, err := source(cluster)
		if err != nil || config.ExecProvider == nil {
			return config, err
		}
		p, err := all.of(config)
		if err != nil {
			return nil, err
		}
		issued, err := p.issue(ctx, deadline)
		if err != nil {
			return nil, fmt.Errorf("the credential plugin %s %w", p.Command, err)
		}
		config.ExecProvider = nil
		if issued.Token != "" {
			config.BearerToken = issued.Token
		}
		if issued.ClientCertificateData != "" {
			config.CertData, config.KeyData = []byte(issued.ClientCertificateData), []byte(issued.ClientKeyData)
		}
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return renewing{next, p} })
		return config, nil
	}
}

// plugins lets the clusters that make the same call share its result.
type plugins struct {
	mu     sync.Mutex // guards byCall, and each plugin's used
	byCall map[string]*plugin
}

type plugin struct {
	*clientcmdapi.ExecConfig
	// request is the value of KUBERNETES_EXEC_INFO.
	request string
	used    time.Time
	// refused is set once a server has turned down what was issued.
	refused atomic.Bool

	mu      sync.Mutex // guards the rest, and is held while the plugin runs
	issued  *authv1.ExecCredentialStatus
	failure error
	ended   time.Time
}

func (all *plugins) of(config *rest.Config) (*plugin, error) {
	settings := config.ExecProvider
	// Both versions of the protocol have these fields.
	request := authv1.ExecCredential{TypeMeta: metav1.TypeMeta{APIVersion: settings.APIVersion, Kind: "ExecCredential"}}
	if settings.ProvideClusterInfo {
		cluster, err := rest.ConfigToExecCluster(config)
		if err != nil {
			return nil, err
		}
		request.Spec.Cluster = &authv1.Cluster{}
		if err := authv1.Convert_clientauthentication_Cluster_To_v1_Cluster(cluster, request.Spec.Cluster, nil); err != nil {
			return nil, err
		}
	}
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	call := fmt.Sprintf("%q %q %q %s", settings.Command, settings.Args, settings.Env, encoded)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byCall[call] == nil {
		maps.DeleteFunc(all.byCall, func(_ string, p *plugin) bool { return time.Since(p.used) > time.Hour })
		all.byCall[call] = &plugin{ExecConfig: settings, request: string(encoded)}
	}
	all.byCall[call].used = time.Now()
	return all.byCall[call], nil
}

func (p *plugin) issue(ctx context.Context, deadline time.Duration) (*authv1.ExecCredentialStatus, error) {
	// Settings are looked up every few seconds, so this is soon enough to renew.
	const margin = 10 * time.Second
	asked := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	valid := p.issued != nil && !p.refused.Load() && (p.issued.ExpirationTimestamp == nil || time.Until(p.issued.ExpirationTimestamp.Time) > margin)
	// An answer that came while this caller waited is as good as its own.
	if !valid && !p.ended.After(asked) {
		p.issued, p.failure = p.run(ctx, deadline)
		p.ended = time.Now()
		p.refused.Store(false)
	}
	return p.issued, p.failure
}

func (p *plugin) run(ctx context.Context, deadline time.Duration) (*authv1.ExecCredentialStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	command := exec.CommandContext(ctx, p.Command, p.Args...)
	command.Env, command.Stderr = append(os.Environ(), "KUBERNETES_EXEC_INFO="+p.request), os.Stderr
	for _, variable := range p.Env {
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	// Many plugins are scripts, and it is their children that hang.
	command.SysProcAttr, command.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	printed, err := command.Output()
	var answer authv1.ExecCredential
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("did not finish in %s, and was killed", deadline)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf("failed: %w", err)
	case json.Unmarshal(printed, &answer) != nil || answer.Status == nil || answer.Status.Token+answer.Status.ClientCertificateData == "":
		// The parser's own error may quote a token.
		return nil, errors.New("printed no ExecCredential with a token or a certificate")
	}
	return answer.Status, nil
}

// renewing has the plugin run again after a server has refused its credentials.
type renewing struct {
	next   http.RoundTripper
	plugin *plugin
}

func (r renewing) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := r.next.RoundTrip(request)
	if err == nil && reply.StatusCode == http.StatusUnauthorized {
		r.plugin.refused.Store(true)
	}
	return reply, err
}

func (r renewing) WrappedRoundTripper() http.RoundTripper { return r.next }
