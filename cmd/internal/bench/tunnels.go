package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/fleetwave/fleetwave/internal/remote/egress"
	"github.com/fleetwave/fleetwave/internal/remote/tunnel"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

const idleLinks = 1000

// Tunnels measures the real suite's workload through relays, in turns with the direct way, and then links that carry nothing.
func (b *Bench) Tunnels(ctx context.Context) error {
	fmt.Fprintln(b.Out, "== Three real API servers, directly and through tunnels with TLS")
	var relayMemory int
	err := b.onRealFleet(ctx, func(r *realFleet) (err error) {
		for turn := 0; err == nil && turn < 2*b.Rounds; turn++ {
			w := realWorkload(turn)
			// The servers fill up, so the two take turns at going first.
			switch err = r.prepare(ctx, w); {
			case err != nil:
			case (turn+turn/2)%2 == 0:
				err = r.directly(ctx, w)
			default:
				var used int
				used, err = r.throughTunnels(ctx, w)
				relayMemory = max(relayMemory, used)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	added, err := b.idle(ctx)
	if err != nil {
		return err
	}
	b.table()
	b.target("everything changed, time against the direct way", b.ratio("everything changed: tunnels", "everything changed: direct", applied), 1.2)
	b.target("a relay's own memory in MiB, without the program's pages", float64(relayMemory), 50)
	b.target(fmt.Sprint("MiB that ", idleLinks, " idle links add"), float64(added), 200)
	return nil
}

func (r *realFleet) directly(ctx context.Context, w workload) error {
	s, err := r.newSubject(ctx, r.kubeconfig, w.members(r.names), r.take)
	if err != nil {
		return err
	}
	defer s.stop()
	return r.both(ctx, w, ": direct", func(w workload) (sample, error) { return s.push(ctx, w.files(), w.Placements) })
}

// hubFiles are what a reconciler needs to take links, and no way into any cluster.
type hubFiles struct{ address, dir string }

func (b *Bench) newHubFiles(clusters []string) (h hubFiles, err error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return h, err
	}
	port, err := sandbox.FreePort()
	h = hubFiles{fmt.Sprint("127.0.0.1:", port), filepath.Join(b.Dir, "hub-"+rand.Text())}
	files := map[string][]byte{"tls.crt": certificate, "tls.key": key, "kubeconfig": nil}
	for _, name := range clusters {
		files["tokens/"+name] = []byte(rand.Text())
	}
	err = errors.Join(err, os.MkdirAll(h.file("tokens"), 0o700))
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(h.file(name), content, 0o600))
	}
	return h, err
}

func (h hubFiles) file(name string) string { return filepath.Join(h.dir, name) }

func (h hubFiles) flags() []string {
	return []string{"--listen", h.address, "--tunnel-tokens", h.file("tokens"), "--tls-cert-file", h.file("tls.crt"), "--tls-key-file", h.file("tls.key")}
}

// awaitLinks reads the reconciler's own count.
func (h hubFiles) awaitLinks(ctx context.Context, n int) error {
	out, err := egress.New(h.file("tls.crt"), "")
	if err != nil {
		return err
	}
	return until(ctx, "every relay is connected", 200*time.Millisecond, func() bool {
		reply, err := (&http.Client{Transport: out}).Get("https://" + h.address + "/metrics")
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		metrics, _ := io.ReadAll(reply.Body)
		return strings.Contains(string(metrics), fmt.Sprintf("\nfleetwave_tunnel_linked_clusters %d\n", n))
	})
}

// throughTunnels returns the most memory that a relay was seen to have.
func (r *realFleet) throughTunnels(ctx context.Context, w workload) (most int, err error) {
	h, err := r.newHubFiles(r.names)
	if err != nil {
		return 0, err
	}
	var relays []*sandbox.Process
	for _, name := range r.names {
		relay, err := sandbox.Launch(exec.Command(r.Program, "connect", "--server", "https://"+h.address, "--ca-file", h.file("tls.crt"),
			"--cluster", name, "--token-file", h.file("tokens/"+name), "--kubeconfig", r.kubeconfig), "")
		if err != nil {
			return 0, err
		}
		defer relay.Stop(os.Kill)
		relays = append(relays, relay)
	}
	s, err := r.newSubject(ctx, h.file("kubeconfig"), w.members(r.names), r.take, h.flags()...)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	err = cmp.Or(h.awaitLinks(ctx, len(relays)), r.both(ctx, w, ": tunnels", func(w workload) (sample, error) {
		measured, err := s.push(ctx, w.files(), w.Placements)
		for _, relay := range relays {
			most = max(most, ownMemory(relay.ID()))
		}
		return measured, err
	}))
	return most, err
}

// idle returns how much memory the reconciler gains with links that carry only pings. Their relays are in this process.
func (b *Bench) idle(ctx context.Context) (added int, err error) {
	names := clusterNames(idleLinks)
	h, err := b.newHubFiles(names)
	if err != nil {
		return 0, err
	}
	s, err := b.newSubject(ctx, h.file("kubeconfig"), workload{Groups: 1}.members(names), func() (none traffic) { return none }, h.flags()...)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	out, outErr := egress.New(h.file("tls.crt"), "")
	hub, hubErr := tunnel.ParseHub("https://" + h.address)
	if err := cmp.Or(outErr, hubErr, h.awaitLinks(ctx, 0)); err != nil {
		return 0, err
	}
	before := ownMemory(s.ID())
	var relays sync.WaitGroup
	defer relays.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, name := range names {
		relay := tunnel.Relay{Cluster: name, TokenFile: h.file("tokens/" + name), Out: out, Log: slog.New(slog.DiscardHandler)}
		relays.Go(func() { relay.Run(ctx, hub) })
	}
	if err := h.awaitLinks(ctx, idleLinks); err != nil {
		return 0, err
	}
	end := time.Now().Add(b.Rest)
	err = until(ctx, "the rest is over", time.Second, func() bool {
		added = max(added, ownMemory(s.ID())-before)
		return time.Now().After(end)
	})
	return added, err
}

// ownMemory is in MiB. It leaves out the program's file, whose pages the kernel can drop and share.
func ownMemory(pid int) int { return residentSize(pid, "RssAnon") >> 20 }
