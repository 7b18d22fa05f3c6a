package artifact_test

import (
	"archive/tar"
	"fmt"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
	"github.com/fleetwave/fleetwave/internal/remote/artifact"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// fileIn returns a file of an outcome, or why there is none.
func fileIn(o artifact.Outcome, name string) string {
	if o.Err != nil {
		return words(o)
	}
	data, err := files.New(o.Files).Read(name)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

func TestEachKindOfGitRefOverHTTPAndFromAFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	repository, err := sandbox.NewRepository(dir, "")
	must(t, err)
	must(t, os.Symlink("deploy/v", filepath.Join(repository.Dir, "link")))
	must(t, os.Symlink("/etc/hostname", filepath.Join(repository.Dir, "outside")))
	var commits []string
	for i, tag := range []string{"", "v1.0.0", "v1.1.0", "20261230", ""} {
		must(t, sandbox.WriteFiles(repository.Dir, "deploy/v", fmt.Sprint("commit ", i)))
		commit, err := repository.Push("Change", tag)
		must(t, err)
		commits = append(commits, commit)
	}
	for _, args := range [][]string{{"tag", "--annotate", "--message", "x", "v1.2.0", commits[3]}, {"push", "origin", "v1.2.0", commits[1] + ":refs/heads/stable"}} {
		_, err = repository.Git(args...)
		must(t, err)
	}
	git, err := exec.LookPath("git")
	must(t, err)
	server := serve(t, (&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}).ServeHTTP)
	for _, mirror := range []string{server.URL, dir} {
		f := follow(t, allow.Settings{Mirrors: []string{"https://git.example.com/team=" + mirror}})
		at := func(ref api.Ref) api.Remote {
			return api.Remote{Type: api.RemoteGit, URL: "https://git.example.com/team/fleet.git", Ref: ref}
		}
		for ref, want := range map[api.Ref]string{
			{}: "commit 4", {Branch: "stable"}: "commit 1", {Name: "stable"}: "commit 1", {Tag: "v1.1.0"}: "commit 2", {Name: "v1.2.0"}: "commit 3",
			{Semver: "~1.0"}: "commit 1", {Commit: commits[0]}: "commit 0",
			{Branch: "nowhere"}: `fault: the repository has no branch or tag "nowhere"`, {Commit: strings.Repeat("1", 40)}: "fault: the repository has no commit",
		} {
			contains(t, fmt.Sprint(ref, " from ", mirror), fileIn(f.get(at(ref)), "link"), want)
		}
		newest := f.get(at(api.Ref{Semver: ">=1"}))
		contains(t, "the pin", words(newest), "got fleet v1.2.0 by Sandbox")
		contains(t, "a link out of it", fileIn(newest, "outside"), "leads outside the repository")

		tagged := at(api.Ref{Tag: "v1.1.0"})
		_, err = repository.Git("push", "--force", "origin", commits[4]+":refs/tags/v1.1.0")
		must(t, err)
		moved := f.next(tagged)
		contains(t, "a moved tag", fileIn(moved, "link")+" "+moved.Notice, "commit 2 version v1.1.0 has been published again")
		tagged.URL = strings.TrimSuffix(tagged.URL, ".git")
		contains(t, "under another spelling", fileIn(f.get(tagged), "link"), "commit 2")
		_, err = repository.Git("push", "--force", "origin", commits[2]+":refs/tags/v1.1.0")
		must(t, err)
	}
	ssh := api.Remote{Type: api.RemoteGit, URL: "ssh://git@127.0.0.1:1/x"}
	contains(t, "SSH with no key of its own", words(follow(t, allowing(ssh.URL)).get(ssh)), "give its prefix an sshKeyFile")
}

func TestAnOCIArtifactIsAnArchiveOrNamedFiles(t *testing.T) {
	t.Parallel()
	address := startRegistry(t, "")
	repository, err := remote.NewRepository(address + "/team/deploy")
	must(t, err)
	repository.PlainHTTP = true
	const archive = "application/vnd.cncf.flux.content.v1.tar+gzip"
	push := func(tag, mediaType, title string, content []byte) {
		layer, err := oras.PushBytes(t.Context(), repository, mediaType, content)
		must(t, err)
		layer.Annotations = map[string]string{ocispec.AnnotationTitle: title}
		manifest, err := oras.PackManifest(t.Context(), repository, oras.PackManifestVersion1_0, "application/vnd.cncf.flux.config.v1+json", oras.PackManifestOptions{
			Layers: []ocispec.Descriptor{layer}, ManifestAnnotations: map[string]string{ocispec.AnnotationAuthors: "Pipeline\x1b[31m"},
		})
		must(t, err)
		must(t, repository.Tag(t.Context(), manifest, tag))
	}
	push("1.0.0", archive, "", pack(t, entry{Header: tar.Header{Name: "./", Typeflag: tar.TypeDir}}, file("./deploy/app.yaml", "one"), file("about.json", "theirs")))
	push("1.1.0", ocispec.MediaTypeImageLayer, "deploy/app.yaml", []byte("two"))
	push("escape", archive, "", pack(t, file("../x", "")))
	push("title", ocispec.MediaTypeImageLayer, "../x", []byte("x"))
	push("twice", archive, "", pack(t, file("deploy", ""), file("deploy/app.yaml", "")))
	push("link", archive, "", pack(t, entry{Header: tar.Header{Name: "deploy", Typeflag: tar.TypeSymlink, Linkname: "../.."}}))
	push("bomb", archive, "", pack(t, entry{Header: tar.Header{Name: "x", Size: 1 << 40}}))
	f := follow(t, allowing("oci://"+address+"/team"))
	at := func(ref api.Ref) api.Remote {
		return api.Remote{Type: api.RemoteOCI, URL: "oci://" + address + "/team/deploy", Ref: ref}
	}
	first := f.get(at(api.Ref{Tag: "1.0.0"}))
	if must(t, first.Err); !strings.HasPrefix(first.Author, "Pipeline") || strings.Contains(first.Author, "\x1b") {
		t.Errorf("its author is %q", first.Author)
	}
	for ref, want := range map[api.Ref]string{
		{Digest: first.Digest}: "one", {Semver: "1.x"}: "two", {Tag: "nowhere"}: "fault: the registry has no tag",
		{Tag: "escape"}: "leads outside it", {Tag: "title"}: "leads outside it", {Tag: "twice"}: `two entries named "deploy"`,
		{Tag: "link"}: "leads outside the repository", {Tag: "bomb"}: "fault: it unpacks to more than 256 MiB",
	} {
		contains(t, fmt.Sprint(ref), fileIn(f.get(at(ref)), "deploy/app.yaml"), want)
	}
	contains(t, "as a chart", words(f.get(api.ChartAt("oci://"+address+"/team", "deploy", api.Ref{Semver: "1.0.0"}))), "it is not a Helm chart")
}
