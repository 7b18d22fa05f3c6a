package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// sshKey writes a new private key, and returns its file and its line for allowed signers.
func (w *world) sshKey(name string) (file, signer string) {
	private, public := newKey(w.t)
	return w.file(name, string(private)), name + "@example.com " + string(ssh.MarshalAuthorizedKey(public))
}

func (w *world) signWith(format, key string) {
	w.git("config", "commit.gpgsign", fmt.Sprint(key != ""))
	w.git("config", "gpg.format", format)
	w.git("config", "user.signingkey", key)
}

func TestOnlyCommitsOfAllowedSignersRollOut(t *testing.T) {
	w := parallel(t, staging)
	// The agent's socket needs a short path.
	home, err := os.MkdirTemp("", "gpg")
	must(t, err)
	t.Cleanup(func() {
		w.shell(".", "gpgconf", "--homedir", home, "--kill", "gpg-agent")
		_ = os.RemoveAll(home)
	})
	w.shell(".", "gpg", "--homedir", home, "--batch", "--passphrase", "", "--quick-generate-key", "release@example.com", "ed25519")
	wrapper := w.file("gpg", "#!/bin/sh\nexec gpg --homedir "+home+` "$@"`)
	must(t, os.Chmod(wrapper, 0o700))
	w.git("config", "gpg.openpgp.program", wrapper)
	allowed, signer := w.sshKey("allowed")
	other, otherSigner := w.sshKey("other")
	signers := signer + w.shell(".", "gpg", "--homedir", home, "--export", "--armor")
	w.flags = []string{"--allowed-signers", w.file("signers", signers), "--interval", "300ms"}

	w.signWith("ssh", allowed)
	w.push("fleet.yaml", f.Namespace("NS")+f.Automatic("NS", "")+f.Strategy(f.Stage(staging)), "app.yaml", app("v1"))
	w.start()
	w.awaitState("", record.Current, "")
	w.signWith("ssh", "")
	unsigned := w.push("app.yaml", app("unsigned"))
	w.awaitState(unsigned, record.Invalid, "is refused: it is not signed")
	w.signWith("ssh", other)
	w.awaitState(w.push("app.yaml", app("v2")), record.Invalid, "which is not allowed")
	w.equal("values", w.values(), "v1 - -")
	w.file("signers", signers+otherSigner)
	w.awaitState("", record.Current, "")
	w.signWith("openpgp", "release@example.com")
	w.rollOut("app.yaml", app("v3"))
	w.awaitState(w.push("run.yaml", f.Run("pinned, annotations: {fleetwave.dev/revision: '"+unsigned+"'}", "NS", "")), record.Failed, "is refused: it is not signed")
	w.equal("values", w.values(), "v3 - -")
	for _, entry := range append(w.placement().Versions.History, w.placement().Binding(staging).Versions.History...) {
		w.equal("whether "+entry.Version+" is verified", entry.Verified, true)
	}
}

func TestSourcesNeedTheirSignaturesToo(t *testing.T) {
	w := parallel(t, staging)
	key, signer := w.sshKey("allowed")
	host, registry, err := sandbox.StartRegistry(t.Context(), t.TempDir(), "")
	must(t, err)
	t.Cleanup(func() { registry.Stop(os.Kill) })
	program, err := sandbox.Program("cosign")
	must(t, err)
	cosign := func(args ...string) {
		// Should it try to reach Sigstore, it finds a proxy that is not there.
		w.shell(w.dir, "env", append([]string{"HOME=" + w.dir, "COSIGN_PASSWORD=", "HTTPS_PROXY=http://127.0.0.1:1", program}, args...)...)
	}
	cosign("generate-key-pair")
	// Any gzipped archive will do for a source, and helm can push one.
	charts, shop := w.chartRepository(), w.team("shop")
	archive, err := charts.PublishFiles(t.Context(), "pack", "1.0.0", "deploy/all.yaml", w.expand(f.ConfigMap("NS/packed", "v1")))
	must(t, err)
	_, err = charts.Helm.Run(t.Context(), "push", "--plain-http", archive, "oci://"+host)
	must(t, err)
	shop.push("app.yaml", app("v1"))
	w.flags = append(w.flags, "--allowed-signers", w.file("signers", signer), "--allow-source", "oci://"+host,
		"--source-signers", w.file("artifact-signers", fmt.Sprintf("- {prefix: 'oci://%s', keyFile: %s/cosign.pub}", host, w.dir)))
	w.signWith("ssh", key)
	w.push("fleet.yaml", rolling+teamSource("shop", "namespaces: [NS]")+f.Own("OCISource", "pack", "url: 'oci://"+host+"/pack', ref: {semver: 1.x}, path: pack/deploy, namespaces: [NS]"))
	out := w.once(1)
	w.contains("the commit", out, "it needs the signature of one of --allowed-signers")
	w.contains("the artifact", out, "1.0.0 is refused: it is not signed")
	w.equal("writes", w.writes(staging), "[]")

	_, err = shop.Git("-c", "gpg.format=ssh", "-c", "user.signingkey="+key, "commit", "--allow-empty", "--gpg-sign", "--message", "Sign")
	must(t, err)
	_, err = shop.Git("push", "origin", "HEAD")
	must(t, err)
	cosign("sign", "--yes", "--key", "cosign.key", "--use-signing-config=false", "--tlog-upload=false", host+"/pack:1.0.0")
	w.once(0)
	w.equal("values", w.field(staging, "configmaps/app", "/data/v")+w.field(staging, "configmaps/packed", "/data/v"), "v1v1")
}

func TestAForgedStatusCommitIsRefused(t *testing.T) {
	w := parallel(t, all...)
	ours, signer := w.sshKey("ours")
	w.push("fleet.yaml", staged("", f.ApprovalAfter), "app.yaml", app("v1"))
	w.once(3, "--signing-key", ours)
	w.git("fetch", "--quiet", "origin")
	w.git("-c", "gpg.ssh.allowedSignersFile="+w.file("signers", signer), "verify-commit", "origin/"+statusBranch)
	good := w.git("rev-parse", "origin/"+statusBranch)

	// Someone who may push status marks the approval as given, while the process runs.
	w.start("--signing-key", ours)
	w.eventually("it has started", func() bool { return strings.Count(w.log(), " started ") == 2 })
	w.git("checkout", "--quiet", statusBranch)
	must(t, w.repository.Replace("runs/"+w.ns+"-0.yaml", "requested: true", "passed: true"))
	w.git("commit", "--quiet", "--all", "--reuse-message", good)
	w.git("push", "--quiet", "origin", statusBranch)
	forged := w.git("rev-parse", "HEAD")
	w.git("checkout", "--quiet", "main")
	w.push()
	w.equal("the exit status", w.process.Wait(), 1)
	w.contains("the output", w.once(1, "--signing-key", ours), "its tip is not ours: it is not signed")
	w.equal("values", w.values(), "v1 v1 -")

	// The key is replaced, with no step by hand but naming both once.
	w.git("push", "--quiet", "--force", "origin", good+":refs/heads/"+statusBranch)
	next, _ := w.sshKey("next")
	w.contains("the output", w.once(1, "--signing-key", next), "which is not allowed")
	w.once(3, "--signing-key", next, "--signing-key", ours)
	w.once(3, "--signing-key", next)

	w.git("push", "--quiet", "--force", "origin", forged+":refs/heads/"+statusBranch)
	w.once(0, "--signing-key", next, "--trust-status", forged)
	w.equal("values, once the operator vouches for it", w.values(), "v1 v1 v1")
	w.once(0, "--signing-key", next)
}

func TestWhatSOPSDecryptsReachesTheClusterAndNothingElse(t *testing.T) {
	w := parallel(t, staging)
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	key := w.file("age", identity.String())
	encrypt := func(name, content string, flags ...string) {
		w.write(name, content)
		w.shell(w.repository.Dir, "sops", append(append([]string{"encrypt", "--age", identity.Recipient().String(), "--in-place"}, flags...), filepath.FromSlash(name))...)
	}
	w.admit("apps", "deployments", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		_, echo, _ := strings.Cut(string(request.Object.Raw), `"KEY"`)
		return admissionv1.AdmissionResponse{Result: &metav1.Status{Message: base64.StdEncoding.EncodeToString([]byte(echo[:40])) + echo}}
	})
	encrypt("db.yaml", f.Secret("NS/db", "marker-in-a-secret"))
	encrypt("app.yaml", app("marker-in-a-config-map"), "--encrypted-regex", "^data$")
	w.push("fleet.yaml", rolling)
	w.contains("the output", w.once(1), "no key of --age-key-file opens it")
	w.equal("writes with no key", w.writes(staging), "[]")

	w.flags = []string{"--age-key-file", key}
	w.once(0)
	w.equal("the password", w.field(staging, "secrets/db", "/data/password"), base64.StdEncoding.EncodeToString([]byte("marker-in-a-secret")))
	w.edit(staging, "someone", "configmaps/app", `{"data":{"v":"drifted"}}`)
	encrypt("web.yaml", strings.Replace(web("web:1"), "name: main", "name: main, env: [{name: KEY, value: marker-in-a-variable}]", 1), "--encrypted-regex", "^value$")
	w.push()
	w.contains("the output", w.once(1), "Deployment NS/web")
	w.equal("values", w.values(), "marker-in-a-config-map - -")

	everything := w.log() + w.statusHistory() + w.cli(0, "plan --age-key-file "+key) + w.cli(0, "status NS -o json") + w.cli(0, "render . --cluster staging --age-key-file "+key)
	for _, spelling := range []string{"marker-in", "bWFya2VyLWlu", "hcmtlci1pb", "YXJrZXItaW"} {
		if strings.Contains(everything, spelling) {
			t.Errorf("a secret has leaked, spelt %s", spelling)
		}
	}
}

func TestSecretsWaitForAKeyServiceThatIsDownAndNothingIsReleasedAgain(t *testing.T) {
	w := parallel(t, staging)
	address, vault, err := sandbox.StartVault(t.Context(), t.TempDir(), "transit")
	must(t, err)
	t.Cleanup(func() { vault.Stop(os.Kill) })
	key, token := address+"/v1/transit/keys/fleet", w.file("token", sandbox.VaultToken)
	w.write("db.yaml", f.Secret("NS/db", "marker")+"---\n")
	program, err := sandbox.Program("sops")
	must(t, err)
	w.shell(w.repository.Dir, "env", "VAULT_TOKEN="+sandbox.VaultToken, program, "encrypt", "--hc-vault-transit", key, "--encrypted-regex", "^stringData$", "--in-place", "db.yaml")
	w.push("fleet.yaml", rolling, "app.yaml", app("v1"))
	w.contains("without the flag", w.once(1), key+", which the operator can allow with --allow-key-service")
	w.flags = []string{"--allow-key-service", key, "--vault-token-file", token, "--interval", "500ms"}
	w.once(0)
	password := w.field(staging, "secrets/db", "/data/password")
	w.equal("the password", password, base64.StdEncoding.EncodeToString([]byte("marker")))

	must(t, os.WriteFile(token, []byte("expired"), 0o600))
	w.remove(staging, "configmaps/app")
	w.start()
	w.awaitField(staging, "configmaps/app", "/data/v", "v1")
	w.eventually("status names the key", func() bool { return strings.Contains(w.cli(0, "status NS"), key+" does not open it") })
	w.equal("the live Secret", w.field(staging, "secrets/db", "/data/password"), password)
	w.remove(staging, "secrets/db")

	must(t, os.WriteFile(token, []byte(sandbox.VaultToken), 0o600))
	w.awaitField(staging, "secrets/db", "/data/password", password)
	w.awaitState("", record.Current, "")
	w.equal("snapshots", len(w.placement().Snapshots), 1)
	w.equal("the token is shown", strings.Contains(w.log()+w.statusHistory(), sandbox.VaultToken), false)
}
