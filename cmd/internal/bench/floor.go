package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// order asks the floor to apply a workload.
type order struct {
	workload
	Kubeconfig string
	// Concurrency is for each cluster.
	Concurrency int
}

// ServeFloor is the baseline: a bare client-go loop of server-side applies, which holds the same
// watches as Fleetwave and does nothing with their events. It answers each order twice: when it is ready, and when it is done.
func ServeFloor(ctx context.Context, in io.Reader, out io.Writer) error {
	var clients []*rest.RESTClient
	for orders := json.NewDecoder(in); orders.More(); {
		var o order
		err := orders.Decode(&o)
		if err == nil && clients == nil {
			clients, err = connect(ctx, o)
		}
		if err != nil {
			return err
		}
		manifests := make([][]manifest, o.Groups)
		for i := range o.Placements {
			manifests[i%o.Groups] = append(manifests[i%o.Groups], o.manifests(i)...)
		}
		fmt.Fprintln(out)
		var clusters errgroup.Group
		for i, client := range clients {
			clusters.Go(func() error { return applyAll(ctx, client, manifests[i%o.Groups], o) })
		}
		if err := clusters.Wait(); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	return nil
}

func connect(ctx context.Context, o order) ([]*rest.RESTClient, error) {
	kubeconfig, err := clientcmd.LoadFromFile(o.Kubeconfig)
	if err != nil {
		return nil, err
	}
	watched := map[string]bool{"/api/v1/namespaces": o.Namespaces, "/api/v1/configmaps": true, "/api/v1/services": o.Services > 0, "/apis/apps/v1/deployments": true}
	var clients []*rest.RESTClient
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.Contexts)) {
		config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
		if err != nil {
			return nil, err
		}
		config.QPS, config.NegotiatedSerializer = -1, scheme.Codecs.WithoutConversion()
		client, err := rest.UnversionedRESTClientFor(config)
		for path, wanted := range watched {
			var events io.ReadCloser
			if err == nil && wanted {
				events, err = client.Get().AbsPath(path).Param("watch", "true").Param("resourceVersion", "0").Param("labelSelector", "bench="+o.Prefix).Stream(ctx)
			}
			if events != nil {
				go func() {
					for decoder := json.NewDecoder(events); decoder.Decode(&metav1.WatchEvent{}) == nil; {
						continue
					}
				}()
			}
		}
		if clients = append(clients, client); err != nil {
			return nil, err
		}
	}
	return clients, nil
}

func applyAll(ctx context.Context, client *rest.RESTClient, manifests []manifest, o order) error {
	var requests errgroup.Group
	requests.SetLimit(o.Concurrency)
	// A Namespace must be there before what is in it.
	for _, namespaces := range []bool{true, false} {
		for i, m := range manifests {
			if isNamespace := o.Namespaces && i%(1+o.ConfigMaps+o.Services+o.Deployments) == 0; isNamespace == namespaces {
				requests.Go(func() error {
					return client.Patch(types.ApplyPatchType).AbsPath(m.path).Param("fieldManager", "floor").Param("force", "true").Body([]byte(m.json)).Do(ctx).Error()
				})
			}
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
