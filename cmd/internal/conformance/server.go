package conformance

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// jobTime is how long every Job runs. The real controller is slower, and would race with the tools to delete one that expires.
const jobTime = 150 * time.Millisecond

// pair is two control planes, which serve one case after another.
type pair struct {
	dir        string
	fleet      *sandbox.Fleet
	helm, ours *server
}

// reset leaves both servers as they started. Where cleaning cannot do that, it starts new ones.
func (p *pair) reset(ctx context.Context) (err error) {
	if p.fleet != nil && errors.Join(p.helm.clean(ctx), p.ours.clean(ctx)) == nil {
		return nil
	}
	p.close()
	options := sandbox.Options{Charts: true, JobTime: jobTime}
	if p.fleet, err = sandbox.StartWith(ctx, p.dir, options, "helm", "ours"); err != nil {
		return err
	}
	if p.helm, err = p.connect(ctx, "helm"); err == nil {
		p.ours, err = p.connect(ctx, "ours")
	}
	if err != nil {
		p.close()
	}
	return err
}

func (p *pair) close() {
	if p.fleet != nil {
		p.fleet.Close()
		p.fleet = nil
	}
}

// memberName is what a tool's kubeconfig calls its server.
const memberName = "member"

// server is a real API server. Our own requests to it are not logged.
type server struct {
	*journal
	// kubeconfig is for the tool.
	kubeconfig string
	client     dynamic.Interface
	cleaner    *cleaner
}

func (p *pair) connect(ctx context.Context, name string) (s *server, err error) {
	audited, log := p.fleet.Audited(name)
	s = &server{kubeconfig: filepath.Join(p.dir, name+".kubeconfig")}
	if s.journal, err = newJournal(log); err != nil {
		return nil, err
	}
	if s.client, err = dynamic.NewForConfig(p.fleet.Clusters[name]); err != nil {
		return nil, err
	}
	if s.cleaner, err = newCleaner(ctx, p.fleet.Clusters[name]); err != nil {
		return nil, err
	}
	return s, sandbox.WriteKubeconfig(s.kubeconfig, map[string]*rest.Config{memberName: audited})
}

func (s *server) clean(ctx context.Context) (err error) {
	if _, err := s.follow(); err != nil || s.offset == 0 {
		return err
	}
	if err := s.cleaner.clean(ctx, s.journal); err != nil {
		return err
	}
	s.journal, err = newJournal(s.file)
	return err
}

// observation is what a step did to a server.
type observation struct {
	// Live holds what is left of all that the tool has written in this case, last written last.
	Live   []document
	Writes []write
}

// observe gives deletions a moment to finish, and reads the server.
func (s *server) observe(ctx context.Context, patience time.Duration) (seen observation, err error) {
	for deadline := time.Now().Add(patience); ; {
		// A request is logged just after its reply is sent.
		time.Sleep(50 * time.Millisecond)
		writes, err := s.take()
		if err != nil {
			return seen, err
		}
		seen.Writes = append(seen.Writes, writes...)
		if seen.Live, err = s.live(ctx); err != nil {
			return seen, err
		}
		if !slices.ContainsFunc(seen.Live, isTerminating) || time.Now().After(deadline) {
			return seen, nil
		}
	}
}

func isTerminating(doc document) bool {
	return valueAt(doc, object.Path{"metadata", "deletionTimestamp"}) != absent
}

func (s *server) live(ctx context.Context) (live []document, err error) {
	all := objects{}
	for _, resource := range s.resources {
		list, err := s.client.Resource(resource).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue // Its CRD is gone.
		} else if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
		for _, item := range list.Items {
			all[keyOf(item.Object)] = item.Object
		}
	}
	for _, key := range s.written {
		if all[key] != nil {
			live = append(live, all[key])
		}
	}
	return live, nil
}
