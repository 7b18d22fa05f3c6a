package bench

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/rest"

	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// realFleet is three control planes, whose audit logs count and time the contenders' requests.
type realFleet struct {
	*Bench
	*sandbox.Fleet
	names      []string
	kubeconfig string
	logs       []*bufio.Reader
}

// Real measures 10 placements of 50 objects on each of three real API servers.
func (b *Bench) Real(ctx context.Context) error {
	fmt.Fprintln(b.Out, "== Three real API servers, 10 placements of 50 objects on each")
	return b.onRealFleet(ctx, func(r *realFleet) error { return r.besideBaselines(ctx) })
}

func (b *Bench) onRealFleet(ctx context.Context, use func(*realFleet) error) (err error) {
	dir, err := os.MkdirTemp(b.Dir, "servers-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r := &realFleet{Bench: b, names: clusterNames(3), kubeconfig: filepath.Join(dir, "audited")}
	if r.Fleet, err = sandbox.Start(ctx, dir, r.names...); err != nil {
		return err
	}
	defer r.Close()
	configs := map[string]*rest.Config{}
	for _, name := range r.names {
		config, log := r.Audited(name)
		file, err := os.OpenFile(log, os.O_RDONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		defer file.Close()
		configs[name], r.logs = config, append(r.logs, bufio.NewReader(file))
	}
	if err := sandbox.WriteKubeconfig(r.kubeconfig, configs); err != nil {
		return err
	}
	return use(r)
}

func realWorkload(turn int) workload {
	return workload{Prefix: fmt.Sprint("turn", turn), Placements: 10, Groups: 1, ConfigMaps: 30, Services: 10, Deployments: 10, Size: 100}
}

func (r *realFleet) besideBaselines(ctx context.Context) error {
	contenders, floors := []func(context.Context, workload) error{r.fleetwave, r.kubectl}, []string{}
	for _, concurrency := range []int{8, 32, 128} {
		name := fmt.Sprint("floor at ", concurrency)
		floors, contenders = append(floors, name), append(contenders, func(ctx context.Context, w workload) error { return r.floor(ctx, w, name, concurrency) })
	}
	for turn := range r.Rounds * len(contenders) {
		w := realWorkload(turn)
		if err := r.prepare(ctx, w); err != nil {
			return err
		}
		// The servers fill up, so each round starts with another contender.
		if err := contenders[(turn+2*(turn/len(contenders))+2)%len(contenders)](ctx, w); err != nil {
			return err
		}
	}
	r.report(floors)
	return nil
}

var wholesale = []string{"install", "everything changed"}

func (r *realFleet) report(floors []string) {
	r.table()
	best := ""
	for _, phase := range wholesale {
		var names []string
		for _, floor := range floors {
			names = append(names, phase+": "+floor)
		}
		best = r.fastest(names)
		r.target(phase+", time against "+best[len(phase)+2:], r.ratio(phase, best, applied), 1.2)
		r.target(phase+", writes an object", r.median(phase, writes)/1500, 1)
	}
	r.target("one object changed, time against the floor for everything", r.ratio("one object changed", best, applied), 0.1)
	r.target("one object changed, requests a cluster", (r.median("one object changed", writes)+r.median("one object changed", reads))/3, 1)
	for _, name := range []string{"no manifest changed", "at rest"} {
		r.target(name+", requests but watch renewals", r.median(name, writes)+r.median(name, reads), 0)
	}
	r.target("at rest, commits", r.median("at rest", pushes), 0)
	r.target("restart, writes", r.median("restart", writes), 0)
	r.target("peak memory in MiB", max(r.most("at rest", memory), r.median("restart", memory)), 128)
}

func (r *realFleet) take() (t traffic) {
	for _, log := range r.logs {
		for {
			line, err := log.ReadBytes('\n')
			var event struct {
				Verb, Stage    string
				StageTimestamp time.Time
				ObjectRef      struct{ Resource, Name string }
			}
			if err != nil || json.Unmarshal(line, &event) != nil {
				break
			}
			switch event.Verb {
			case "watch":
				if event.Stage == "ResponseStarted" {
					t.watches++
				}
			case "get", "list":
				t.reads++
			default:
				t.noteWrite(event.StageTimestamp)
				t.written = append(t.written, event.ObjectRef.Resource+"/"+event.ObjectRef.Name)
			}
		}
	}
	return t
}

// kubectlApply applies the same text to every cluster, in parallel. With validation, kubectl would spend a tenth of a second on each object.
func (r *realFleet) kubectlApply(ctx context.Context, kubeconfig, manifests string) error {
	kubectl, err := sandbox.Program("kubectl")
	var clusters errgroup.Group
	for i := 0; err == nil && i < len(r.names); i++ {
		clusters.Go(func() error {
			command := exec.CommandContext(ctx, kubectl, "--kubeconfig", kubeconfig, "--context", r.names[i], "--cache-dir", filepath.Join(r.Dir, "kubectl"),
				"apply", "--server-side", "--validate=false", "--filename", "-")
			command.Stdin, command.Stdout, command.Stderr = strings.NewReader(manifests), io.Discard, os.Stderr
			return command.Run()
		})
	}
	return cmp.Or(err, clusters.Wait())
}

func (r *realFleet) prepare(ctx context.Context, w workload) error {
	namespaces := ""
	for i := range w.Placements {
		namespaces += f.Namespace(w.namespace(i))
	}
	return cmp.Or(r.kubectlApply(ctx, r.Kubeconfig, namespaces), r.settle(ctx, w.selector()))
}

// settle waits for the controllers, so that one case's aftermath is not the next one's time.
func (r *realFleet) settle(ctx context.Context, deployments string) error {
	for _, name := range r.names {
		client, err := appsv1.NewForConfig(r.Clusters[name])
		if err == nil {
			err = until(ctx, "the controllers have caught up", 500*time.Millisecond, func() bool {
				list, err := client.Deployments("").List(ctx, metav1.ListOptions{LabelSelector: deployments})
				for i := 0; err == nil && i < len(list.Items); i++ {
					if list.Items[i].Status.ObservedGeneration != list.Items[i].Generation {
						return false
					}
				}
				return err == nil
			})
		}
		if err != nil {
			return err
		}
	}
	time.Sleep(2 * time.Second)
	return nil
}

// both runs the two cases that every contender has.
func (r *realFleet) both(ctx context.Context, w workload, suffix string, apply func(workload) (sample, error)) error {
	for i, phase := range wholesale {
		w.Version = i
		s, err := apply(w)
		if err = cmp.Or(err, r.settle(ctx, w.selector())); err != nil {
			return err
		}
		r.record(phase+suffix, s)
	}
	return nil
}

func (r *realFleet) floor(ctx context.Context, w workload, name string, concurrency int) error {
	process, err := r.startFloor()
	if err != nil {
		return err
	}
	defer process.Stop(os.Kill)
	return r.both(ctx, w, ": "+name, func(w workload) (sample, error) {
		return process.apply(order{workload: w, Kubeconfig: r.kubeconfig, Concurrency: concurrency}, r.take)
	})
}

func (r *realFleet) kubectl(ctx context.Context, w workload) error {
	return r.both(ctx, w, ": kubectl", func(w workload) (s sample, err error) {
		manifests := ""
		for i := range w.Placements {
			manifests += w.documents(i)
		}
		r.take()
		began := time.Now()
		err = r.kubectlApply(ctx, r.kubeconfig, manifests)
		s.traffic = r.take()
		s.applied = s.lastWrite.Sub(began)
		return s, err
	})
}

func (r *realFleet) fleetwave(ctx context.Context, w workload) error {
	s, err := r.newSubject(ctx, r.kubeconfig, w.members(r.names), r.take)
	if err != nil {
		return err
	}
	defer s.stop()
	if err := r.both(ctx, w, "", func(w workload) (sample, error) { return s.push(ctx, w.files(), w.Placements) }); err != nil {
		return err
	}
	w.Version = 1
	return r.inTurn(
		step{"one object changed", func() (sample, error) { return s.push(ctx, w.oneChanged(0, 2), 1) }},
		step{"no manifest changed", func() (sample, error) { return s.push(ctx, map[string]string{"README.md": "Words"}, 0) }},
		step{"at rest", func() (sample, error) { return s.rest(ctx, r.Rest/time.Duration(r.Rounds)) }},
		step{"restart", s.restart},
	)
}
