package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// order asks the floor to apply a workload, or else a file of manifests.
type order struct {
	workload
	Manifests, Kubeconfig string
	// Concurrency is for each cluster.
	Concurrency int
}

// groups returns the manifests for each group of clusters.
func (o order) groups() ([][]manifest, error) {
	groups := make([][]manifest, max(1, o.Groups))
	for i := range o.Placements {
		groups[i%o.Groups] = append(groups[i%o.Groups], o.manifests(i)...)
	}
	if o.Manifests == "" {
		return groups, nil
	}
	data, err := os.ReadFile(o.Manifests)
	return groups, cmp.Or(err, json.Unmarshal(data, &groups[0]))
}

// ServeFloor is the baseline: a bare client-go loop of server-side applies, which holds the same
// watches as Fleetwave and does nothing with their events. It answers each order twice: when it is ready, and when it is done.
func ServeFloor(ctx context.Context, in io.Reader, out io.Writer) error {
	var clients []*rest.RESTClient
	for orders := json.NewDecoder(in); orders.More(); {
		var o order
		if err := orders.Decode(&o); err != nil {
			return err
		}
		groups, err := o.groups()
		if err == nil && clients == nil {
			clients, err = connect(ctx, o, groups[0])
		}
		if err != nil {
			return err
		}
		fmt.Fprintln(out)
		var clusters errgroup.Group
		for i, name := range clusterNames(len(clients)) {
			clusters.Go(func() error { return applyAll(ctx, clients[i], name, groups[i%len(groups)], o.Concurrency) })
		}
		if err := clusters.Wait(); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	return nil
}

func connect(ctx context.Context, o order, manifests []manifest) (clients []*rest.RESTClient, err error) {
	kubeconfig, err := clientcmd.LoadFromFile(o.Kubeconfig)
	if err != nil {
		return nil, err
	}
	lists, selector := map[string]bool{}, ""
	for _, m := range manifests {
		lists[m.List] = true
	}
	if o.Manifests == "" {
		selector = o.selector()
	}
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.Contexts)) {
		config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
		if err != nil {
			return nil, err
		}
		config.QPS, config.NegotiatedSerializer = -1, scheme.Codecs.WithoutConversion()
		client, err := rest.UnversionedRESTClientFor(config)
		for list := range lists {
			if err == nil {
				err = watch(ctx, client, list, selector)
			}
		}
		if clients = append(clients, client); err != nil {
			return nil, err
		}
	}
	return clients, nil
}

// watch passes over a kind whose CRD is yet to come.
func watch(ctx context.Context, client *rest.RESTClient, list, selector string) error {
	events, err := client.Get().AbsPath(list).Param("watch", "true").Param("resourceVersion", "0").Param("labelSelector", selector).Stream(ctx)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	go func() {
		for decoder := json.NewDecoder(events); decoder.Decode(&metav1.WatchEvent{}) == nil; {
			continue
		}
	}()
	return nil
}

func applyAll(ctx context.Context, client *rest.RESTClient, cluster string, manifests []manifest, concurrency int) error {
	var requests errgroup.Group
	requests.SetLimit(concurrency)
	for _, first := range []bool{true, false} {
		for _, m := range manifests {
			if m.First != first {
				continue
			}
			requests.Go(func() error {
				body := []byte(strings.ReplaceAll(m.JSON, anyCluster, cluster))
				if err := client.Patch(types.ApplyPatchType).AbsPath(m.Path).Param("fieldManager", "floor").Param("force", "true").Body(body).Do(ctx).Error(); err != nil {
					return fmt.Errorf("%s: %w", m.Path, err)
				}
				return nil
			})
		}
		if err := requests.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// floor is a process that runs ServeFloor.
type floor struct {
	*sandbox.Process
	orders  *json.Encoder
	answers io.Reader
}

func (b *Bench) startFloor() (*floor, error) {
	command := exec.Command(b.Floor[0], b.Floor[1:]...)
	command.Stderr = os.Stderr
	in, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	process, err := sandbox.Launch(command, "")
	return &floor{process, json.NewEncoder(in), out}, err
}

// apply does not count the time that the floor takes to connect.
func (f *floor) apply(o order, take meter) (s sample, err error) {
	if err := f.orders.Encode(o); err != nil {
		return s, err
	}
	take()
	before, _ := usage(f.ID())
	var began time.Time
	for range 2 {
		began = time.Now()
		if _, err := f.answers.Read(make([]byte, 1)); err != nil {
			return s, fmt.Errorf("the floor has failed: %w", err)
		}
	}
	s.traffic = take()
	s.cpu, s.memory = usage(f.ID())
	s.applied, s.cpu = s.lastWrite.Sub(began), s.cpu-before
	return s, nil
}
