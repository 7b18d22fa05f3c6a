// Package lease elects one of several replicas, with a Kubernetes Lease.
package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ErrDeposed means that the Lease could not be renewed in time.
var ErrDeposed = errors.New("the Lease was lost, so this process has stopped writing; start it again to stand by")

// nudgeAnnotation changes when a standby has been told of a push.
const nudgeAnnotation = "fleetwave.dev/poll"

// Options name a Lease and a candidate for it.
type Options struct {
	Namespace, Name, Identity string
	Duration                  time.Duration
	// Nudged is called on the leader, soon after a standby calls Nudge.
	Nudged func()
	// StandingBy is called when another candidate is seen to lead.
	StandingBy func()
	Log        *slog.Logger
}

// Election is one candidate's part.
type Election struct {
	Options
	leases typedv1.LeaseInterface

	mu sync.Mutex // guards the rest
	// renewed is when the last successful renewal was sent. No one else can lead before Duration has passed since.
	renewed   time.Time
	nudge     string
	complaint string
}

// New does not contact the cluster.
func New(home *rest.Config, options Options) (*Election, error) {
	e := &Election{Options: options}
	config := rest.CopyConfig(home)
	// One request that hangs must leave time for another.
	config.Timeout, config.QPS = e.renewDeadline()/2, -1
	client, err := typedv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	e.leases = client.Leases(options.Namespace)
	return e, nil
}

func (e *Election) renewDeadline() time.Duration { return e.Duration * 2 / 3 }

// Leading reports whether a write may start now. It rests on the clock alone, so
// it is false the moment that a frozen process wakes, before that learns anything.
func (e *Election) Leading() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	// The monotonic clock stands still while a machine is suspended, and the wall clock may be set back.
	return max(time.Since(e.renewed), time.Since(e.renewed.Round(0))) < e.renewDeadline()
}

// Lead waits for the Lease and then calls work, whose context ends if the Lease
// is lost. The Lease is kept until work has returned, and then released.
func (e *Election) Lead(ctx context.Context, work func(context.Context) error) error {
	electing, stop := context.WithCancel(context.WithoutCancel(ctx))
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: e.Name}, Client: observed{e.leases, e},
			LockConfig: resourcelock.ResourceLockConfig{Identity: e.Identity},
		},
		LeaseDuration: e.Duration, RenewDeadline: e.renewDeadline(), RetryPeriod: e.Duration / 8,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { won <- term },
			OnStoppedLeading: func() {},
			OnNewLeader: func(leader string) {
				if leader != e.Identity && leader != "" {
					e.Log.Info("standing by", "leader", leader)
					e.StandingBy()
				}
			},
		},
	})
	var running sync.WaitGroup
	defer func() {
		stop()
		running.Wait()
		e.release(context.WithoutCancel(ctx))
	}()
	if err != nil {
		return err
	}
	running.Go(func() { elector.Run(electing) })
	select {
	case <-ctx.Done():
		return nil
	case term := <-won:
		e.Log.Info("leading", "lease", e.Namespace+"/"+e.Name)
		working, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(term, cancel)()
		if err = work(working); term.Err() != nil {
			return ErrDeposed
		}
		return err
	}
}

// release is not left to the elector, which would also do it for a process that is still writing.
func (e *Election) release(ctx context.Context) {
	if lease, err := e.leases.Get(ctx, e.Name, metav1.GetOptions{}); err == nil && e.holds(lease) {
		lease.Spec.HolderIdentity = nil
		// If this fails, the Lease expires.
		_, _ = e.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
}

func (e *Election) holds(lease *coordinationv1.Lease) bool {
	return lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity == e.Identity
}

// Nudge passes word of a push to the leader.
func (e *Election) Nudge(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, nudgeAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	_, err := e.leases.Patch(ctx, e.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// observed is the elector's client, with each answer shown to the election.
type observed struct {
	typedv1.LeaseInterface
	election *Election
}

func (o observed) Leases(string) typedv1.LeaseInterface { return o }

func (o observed) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	lease, err := o.LeaseInterface.Get(ctx, name, options)
	return o.election.note(time.Time{}, lease, err)
}

func (o observed) Create(ctx context.Context, lease *coordinationv1.Lease, options metav1.CreateOptions) (*coordinationv1.Lease, error) {
	sent := time.Now()
	lease, err := o.LeaseInterface.Create(ctx, lease, options)
	return o.election.note(sent, lease, err)
}

func (o observed) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	sent := time.Now()
	lease, err := o.LeaseInterface.Update(ctx, lease, options)
	return o.election.note(sent, lease, err)
}

// note takes in an answer. sent is zero for a read.
func (e *Election) note(sent time.Time, lease *coordinationv1.Lease, err error) (*coordinationv1.Lease, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch usual := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && sent.IsZero() || errors.Is(err, context.Canceled); {
	case err != nil && !usual && err.Error() != e.complaint:
		e.complaint = err.Error()
		e.Log.Warn("the Lease cannot be used", "error", err)
	case err != nil:
	case !e.holds(lease):
		e.renewed = time.Time{}
	case !sent.IsZero():
		if e.renewed, e.complaint = sent, ""; lease.Annotations[nudgeAnnotation] != e.nudge {
			e.nudge = lease.Annotations[nudgeAnnotation]
			e.Nudged()
		}
	}
	return lease, err
}
