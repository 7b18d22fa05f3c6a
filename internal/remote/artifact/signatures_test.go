package artifact_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/artifact"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// notary has a real registry with charts, and the real cosign with the keys ours and theirs.
type notary struct {
	t                   *testing.T
	dir, host, registry string
}

func newNotary(t *testing.T, versions ...string) notary {
	n := notary{t: t, dir: t.TempDir(), host: startRegistry(t, "")}
	n.registry = "oci://" + n.host + "/charts"
	charts, archives := chartRepository(t, versions...)
	for _, archive := range archives {
		_, err := charts.Helm.Run(t.Context(), "push", "--plain-http", archive, n.registry)
		must(t, err)
	}
	n.cosign("generate-key-pair", "--output-key-prefix", "ours")
	n.cosign("generate-key-pair", "--output-key-prefix", "theirs")
	return n
}

func (n notary) cosign(args ...string) {
	n.t.Helper()
	program, err := sandbox.Program("cosign")
	must(n.t, err)
	command := exec.CommandContext(n.t.Context(), program, args...)
	// Should it try to reach Sigstore, it finds a proxy that is not there.
	command.Dir, command.Env = n.dir, []string{"HOME=" + n.dir, "COSIGN_PASSWORD=", "HTTPS_PROXY=http://127.0.0.1:1"}
	if out, err := command.CombinedOutput(); err != nil {
		n.t.Fatalf("cosign %s: %v: %s", args, err, out)
	}
}

func (n notary) sign(verb, key, version string, flags ...string) {
	n.t.Helper()
	n.cosign(append([]string{verb, "--yes", "--key", key + ".key", "--use-signing-config=false", "--tlog-upload=false", n.host + "/charts/app:" + version}, flags...)...)
}

func (n notary) trust(items string) string {
	must(n.t, sandbox.WriteFiles(n.dir, "next", strings.NewReplacer("REGISTRY", n.registry, "HOST", n.host, "DIR", n.dir).Replace(items)))
	must(n.t, os.Rename(filepath.Join(n.dir, "next"), filepath.Join(n.dir, "signers")))
	return filepath.Join(n.dir, "signers")
}

const ours = "- {prefix: 'REGISTRY', keyFile: DIR/ours.pub}\n"

func (n notary) follow(items string, allowed ...string) *follower {
	f := follow(n.t, allowing(append(allowed, n.registry)...))
	f.SignersFile = n.trust(items)
	return f
}

func TestOnlyWhatAnAllowedKeyHasSignedIsTaken(t *testing.T) {
	t.Parallel()
	n := newNotary(t, "1.0.0", "2.0.0", "3.0.0", "4.0.0", "5.0.0", "6.0.0")
	const older = "--new-bundle-format=false"
	must(t, sandbox.WriteFiles(n.dir, "scan.json", `{"verdict": "bad"}`))
	n.sign("sign", "theirs", "1.0.0")
	n.sign("sign", "ours", "1.0.0")
	n.sign("sign", "theirs", "2.0.0", older)
	n.sign("sign", "ours", "2.0.0", older)
	n.sign("sign", "theirs", "3.0.0")
	n.sign("sign", "theirs", "3.0.0", older)
	n.sign("attest", "ours", "4.0.0", "--predicate", "scan.json", "--type", "https://example.com/scan")
	must(t, sandbox.WriteFiles(n.dir, "payload.json", `{"critical": {"image": {"docker-manifest-digest": "sha256:`+strings.Repeat("0", 64)+`"}}}`))
	n.sign("sign", "ours", "5.0.0", older, "--payload", "payload.json")
	f := n.follow(ours + "- {prefix: 'oci://HOST', unsigned: true}")
	for version, want := range map[string]string{
		"1.0.0": "got app 1.0.0", "2.0.0": "got app 2.0.0", "3.0.0": "fault: 3.0.0 is refused: none of its signatures counts",
		"4.0.0": "an attestation is no signature", "5.0.0": "it was made for another artifact", "6.0.0": "fault: 6.0.0 is refused: it is not signed",
	} {
		contains(t, "chart "+version, words(f.get(app(n.registry, version))), want)
	}
	for tag, want := range map[string]string{"1.0.0": "got app", "6.0.0": "it is not signed"} {
		contains(t, "source "+tag, words(f.get(api.Remote{Type: api.RemoteOCI, URL: n.registry + "/app", Ref: api.Ref{Tag: tag}})), want)
	}
	contains(t, "a second key", words(n.follow(ours+strings.Replace(ours, "ours", "theirs", 1)).get(app(n.registry, "3.0.0"))), "got app 3.0.0")
	contains(t, "a prefix that needs none", words(n.follow("- {prefix: 'REGISTRY', unsigned: true}").get(app(n.registry, "6.0.0"))), "got app 6.0.0")
	contains(t, "no item", words(n.follow("- {prefix: 'REGISTRY/other', unsigned: true}").get(app(n.registry, "1.0.0"))), "has no item for it")
}

func TestASignatureMayComeLateAndAKeyMayBeWithdrawn(t *testing.T) {
	t.Parallel()
	n := newNotary(t, "1.0.0")
	index := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, indexOf(n.registry+"/app:1.0.0")) })
	f, exact, listed := n.follow(ours, index.URL), app(n.registry, "1.0.0"), app(index.URL, "1.0.0")
	contains(t, "at first", words(f.get(exact)), "it is not signed")
	contains(t, "through an index", words(f.get(listed)), "it is not signed")
	n.sign("sign", "ours", "1.0.0")
	signed := f.next(exact)
	contains(t, "once it is signed", words(signed), "got app 1.0.0")
	contains(t, "and through the index", words(f.next(listed)), "got app 1.0.0")

	following := app(n.registry, "1.x")
	f.get(following)
	charts, archives := chartRepository(t, "1.0.1")
	_, err := charts.Helm.Run(t.Context(), "push", "--plain-http", archives[0], n.registry)
	must(t, err)
	contains(t, "a newer version", words(f.next(following)), "got app 1.0.0 by Charts Team 1.0.1 is refused: it is not signed")

	n.trust(strings.Replace(ours, "ours", "theirs", 1))
	contains(t, "without the key", words(f.next(exact)), "none of its signatures counts")
	restarted := followWith(t, &artifact.Fetcher{Rules: f.Rules, Cache: f.Cache, SignersFile: f.SignersFile})
	restarted.Recall([]api.Pin{signed.Pin})
	contains(t, "from the cache and the record", words(restarted.get(exact)), "none of its signatures counts")
}
