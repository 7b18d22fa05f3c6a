package e2e

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
	"github.com/fleetwave/fleetwave/status"
)

const statusBranch = "fleetwave/status"

// world is one installation. In every text that it is given, NS stands for its namespace, which also names its placement.
type world struct {
	t          *testing.T
	ns, dir    string
	repository *sandbox.Repository
	proxies    map[string]*proxy
	kubeconfig string
	// flags are added to every `run`, and later ones win.
	flags []string
	// env is added to that of every program.
	env       []string
	program   string
	process   *sandbox.Process
	logs      []string
	listeners int
	// client, if set, asks the process for its pages.
	client *http.Client
	branch *status.Branch
	fleet  *record.Fleet
}

var worlds atomic.Int32

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// parallel is newWorld for a test that can run beside others, on a local repository.
func parallel(t *testing.T, clusters ...string) *world {
	t.Helper()
	t.Parallel()
	return newWorld(t, "", clusters...)
}

// newWorld writes, and does not yet push, a MemberCluster for each of the clusters.
func newWorld(t *testing.T, url string, clusters ...string) *world {
	t.Helper()
	w := &world{t: t, ns: fmt.Sprint("test", worlds.Add(1)), dir: t.TempDir(), program: program, proxies: map[string]*proxy{}}
	var err error
	w.repository, err = sandbox.NewRepository(w.dir, url)
	must(t, err)
	w.readStatusFrom(w.repository.URL)
	w.kubeconfig = filepath.Join(w.dir, "kubeconfig")
	contexts := map[string]*rest.Config{}
	for name, config := range planes.Clusters {
		transport, err := rest.TransportFor(rest.AnonymousClientConfig(config))
		must(t, err)
		w.proxies[name] = newProxy(t, config.Host, transport, true)
		contexts[name] = w.through(name, config.BearerToken)
	}
	must(t, sandbox.WriteKubeconfig(w.kubeconfig, contexts))
	w.write("clusters.yaml", f.Clusters(clusters...))
	t.Cleanup(func() {
		w.kill()
		if log := w.log(); t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
			t.Errorf("Fleetwave's log:\n%s", log)
		}
		// A killed process may leave git behind, still taking its last push.
		w.eventually("the folder is removed", func() bool { return os.RemoveAll(w.dir) == nil })
	})
	return w
}

func (w *world) readStatusFrom(url string) {
	w.t.Helper()
	remote, err := git.NewRemote(url, git.Credentials{})
	must(w.t, err)
	w.branch = status.Open(remote, statusBranch)
}

// Only the whole word counts, since keys, passwords and ciphertext may hold any letters.
var namespacePlaceholder = regexp.MustCompile(`\bNS\b`)

func (w *world) expand(text string) string { return namespacePlaceholder.ReplaceAllString(text, w.ns) }

// write takes pairs of file name and content. Empty content removes the file.
func (w *world) write(pairs ...string) {
	w.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		name := filepath.Join(w.repository.Dir, pair[0])
		if pair[1] == "" {
			must(w.t, os.RemoveAll(name))
		} else {
			must(w.t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(w.expand(pair[1])), 0o644)))
		}
	}
}

func (w *world) push(pairs ...string) (commit string) {
	w.t.Helper()
	w.write(pairs...)
	commit, err := w.repository.Push("Change the fleet", "")
	must(w.t, err)
	return commit
}

func (w *world) git(args ...string) string {
	w.t.Helper()
	out, err := w.repository.Git(args...)
	must(w.t, err)
	return out
}

// approve merges the branch of the one request that is open.
func (w *world) approve() {
	w.t.Helper()
	must(w.t, w.repository.Merge(record.ApprovalBranch(w.awaitRequest().Gate)))
}

func (w *world) awaitRequest() (request record.Request) {
	w.t.Helper()
	w.eventually("a request is open", func() bool {
		for _, p := range w.record().Placements {
			if i := slices.IndexFunc(p.Status.Requests, func(r record.Request) bool { return !r.Finished && r.Branch != "" }); i >= 0 {
				request = p.Status.Requests[i]
			}
		}
		return request.Branch != ""
	})
	return request
}

func (w *world) command(args ...string) *exec.Cmd {
	command := exec.Command(w.program, args...)
	command.Dir, command.Env = w.repository.Dir, slices.Concat(os.Environ(), []string{"TMPDIR=" + w.dir, "GORACE=atexit_sleep_ms=0"}, w.env)
	return command
}

// start runs the reconciler, always on an empty disk.
func (w *world) start(flags ...string) {
	w.t.Helper()
	log := filepath.Join(w.dir, fmt.Sprint("log", len(w.logs)))
	args := []string{"run", "--repo", w.repository.URL, "--kubeconfig", w.kubeconfig, "--status-interval", "200ms", "--interval", "1h"}
	process, err := sandbox.Launch(w.command(slices.Concat(args, w.flags, flags)...), log)
	must(w.t, err)
	w.t.Cleanup(func() { process.Stop(os.Kill) })
	w.process, w.logs = process, append(w.logs, log)
}

func (w *world) kill() {
	if w.process != nil {
		w.process.Stop(os.Kill)
	}
}

func (w *world) stop() {
	w.t.Helper()
	w.equal("exit status after SIGTERM", w.process.Stop(syscall.SIGTERM), 0)
}

// once runs `run --once`, checks its exit status, and returns what it printed.
func (w *world) once(want int, flags ...string) string {
	w.t.Helper()
	w.start(append([]string{"--once", "--timeout", "2m"}, flags...)...)
	w.equal("exit status of --once", w.process.Wait(), want)
	out, err := os.ReadFile(w.logs[len(w.logs)-1])
	must(w.t, err)
	if strings.Contains(string(out), "the time ran out") && !slices.Contains(flags, "--timeout") {
		w.t.Fatal("--once did not end by itself")
	}
	return string(out)
}

// cli runs a command in the checkout.
func (w *world) cli(want int, args string) string {
	w.t.Helper()
	command := w.command(strings.Fields(w.expand(args))...)
	out, _ := command.CombinedOutput()
	if status := command.ProcessState.ExitCode(); status != want {
		w.t.Fatalf("fleetwave %s: exit status %d, want %d\n%s", args, status, want, out)
	}
	return string(out)
}

func (w *world) log() (all string) {
	for _, name := range w.logs {
		content, _ := os.ReadFile(name)
		all += string(content) + "--\n"
	}
	return all
}

// record returns what the status branch holds now.
func (w *world) record() *record.Fleet {
	w.t.Helper()
	moved, err := w.branch.Moved(w.t.Context())
	if must(w.t, err); moved {
		w.fleet, err = w.branch.Load(w.t.Context())
		must(w.t, err)
	}
	if w.fleet == nil {
		return record.New("", "")
	}
	return w.fleet
}

func (w *world) placement() *record.Placement {
	w.t.Helper()
	if p := w.record().Placements[w.ns]; p != nil {
		return p
	}
	return &record.Placement{}
}

// patience only ends a test that has gone wrong.
var patience = flag.Duration("patience", 2*time.Minute, "how long to wait for something that must come")

// eventually waits for something that must come.
func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(*patience); !holds(); time.Sleep(150 * time.Millisecond) {
		if time.Now().After(deadline) {
			status := w.placement().Status
			w.t.Fatalf("it never came true that %s; the placement is %s: %s", what, status.Phase, status.Message)
		}
	}
}

// awaitState waits until a commit is on record, with the placement in a phase and some words in its message.
func (w *world) awaitState(commit string, phase record.Phase, words string) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("the placement is %s with %q", phase, words), func() bool {
		read := commit == "" || w.record().Ledger.Source.Revision == commit
		status := w.placement().Status
		return read && status.Phase == phase && strings.Contains(status.Message, w.expand(words))
	})
}

// rollOut pushes, and waits until the placement is current again.
func (w *world) rollOut(pairs ...string) {
	w.t.Helper()
	w.awaitState(w.push(pairs...), record.Current, "")
}

func (w *world) equal(what string, got, want any) {
	w.t.Helper()
	// What is wanted may have been read from a cluster, and so may hold the placeholder by chance.
	if w.expand(fmt.Sprint(got)) != w.expand(fmt.Sprint(want)) {
		w.t.Fatalf("%s: got %v, want %v", what, got, w.expand(fmt.Sprint(want)))
	}
}

func (w *world) contains(what, got, want string) {
	w.t.Helper()
	if !strings.Contains(got, w.expand(want)) {
		w.t.Fatalf("%s lacks %q:\n%s", what, w.expand(want), got)
	}
}

// writes returns the requests to a cluster, since the last call, that could change something.
func (w *world) writes(cluster string) []string {
	return slices.DeleteFunc(w.proxies[cluster].take(), func(r string) bool { return strings.HasPrefix(r, "GET ") || strings.HasPrefix(r, "WATCH ") })
}

// statusHistory is every version of every file on the status branch, with the commit messages.
func (w *world) statusHistory() string {
	w.t.Helper()
	w.git("fetch", "--quiet", "origin")
	return w.git("log", "--patch", "origin/"+statusBranch)
}
