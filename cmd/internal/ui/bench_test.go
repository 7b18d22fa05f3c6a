package ui

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/status"
)

// These run the built program on 10,000 and 100,000 bindings. Give them -benchtime 1x.

func BenchmarkAHundredClusters(b *testing.B) {
	measurePage(b, newSite(b).fill(largeFleet(b, 100, 100)))
}

func BenchmarkAThousandClusters(b *testing.B) { measurePage(b, hugeSite(b)) }

func measurePage(b *testing.B, s *site) {
	b.Helper()
	program := filepath.Join(b.TempDir(), "fleetwave")
	must(b, exec.Command("go", "build", "-o", program, "../../fleetwave").Run())
	// The benchmark pushes, so it works on a copy.
	repository := filepath.Join(b.TempDir(), "fleet.git")
	must(b, os.CopyFS(repository, os.DirFS(s.dir)))
	writer := status.Open(siteOn(b, repository).remote, statusBranch)
	fleet, err := writer.Load(b.Context())
	must(b, err)

	command := exec.CommandContext(b.Context(), program, "ui", "--repo", repository, "--listen", "127.0.0.1:0", "--interval", "100ms", "--cache-dir", b.TempDir())
	out, err := command.StdoutPipe()
	must(b, err)
	began := time.Now()
	must(b, command.Start())
	defer func() { _, _ = command.Process.Kill(), command.Wait() }()
	line, err := bufio.NewReader(out).ReadString('\n')
	must(b, err)
	largest := 0
	get := func(path string) (took time.Duration, body string, ok bool) {
		start := time.Now()
		reply, err := http.Get(strings.Fields(line)[4] + path)
		must(b, err)
		defer reply.Body.Close()
		content, err := io.ReadAll(reply.Body)
		must(b, err)
		largest = max(largest, len(content))
		return time.Since(start), string(content), reply.StatusCode == http.StatusOK
	}
	await := func(words string) {
		for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
			if _, body, _ := get("/api/nothing"); strings.Contains(body, words) {
				return
			}
		}
		b.Fatalf("the page never had %q", words)
	}
	slowest := func(unit string, paths ...string) {
		var worst time.Duration
		for _, path := range paths {
			took, body, ok := get(path)
			if !ok {
				b.Fatalf("%s: %s", path, textOf(body))
			}
			worst = max(worst, took)
			if testing.Verbose() {
				fmt.Printf("%8s %7d B  %s\n", took.Round(time.Millisecond), len(body), path)
			}
		}
		b.ReportMetric(float64(worst.Milliseconds()), unit)
	}
	await(writer.Tip())
	b.ReportMetric(time.Since(began).Seconds(), "read-s")
	slowest("first-view-ms", "/")
	slowest("filter-ms", "/fleet", "/fleet?all=true&by=label:zone", "/fleet?q=service-4+eu-west", "/fleet?label=region+in+(eu-west,us-east)&by=label:zone",
		"/fleet?state=Trouble", "/fleet?version=v1.2.0", "/clusters", "/clusters?all=true", "/clusters?q=ap-east", "/clusters?state=NotHealthy", "/?q=s", "/history?q=v1")
	slowest("other-view-ms", "/clusters/eu-west-0000", "/placements/ingress", "/runs/shop-1", "/changes/shop", "/history", "/history?cluster=eu-west-0000", "/delivery")

	next := *fleet
	next.Placements = maps.Clone(next.Placements)
	next.Placements["shop"] = next.Placements["shop"].Clone()
	next.Placements["shop"].Status.Message = "something new"
	must(b, writer.Store(b.Context(), &next, nil, s.clock().Add(time.Minute)))
	began = time.Now()
	await(writer.Tip())
	b.ReportMetric(time.Since(began).Seconds(), "next-commit-s")
	slowest("first-past-ms", "/?at="+s.clock().Format(time.RFC3339))
	slowest("past-ms", "/fleet?at="+s.clock().Format(time.RFC3339))

	state, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
	must(b, err)
	fields, peakKiB := strings.Fields(string(state)), 0.0
	_, err = fmt.Sscan(fields[slices.Index(fields, "VmHWM:")+1], &peakKiB)
	must(b, err)
	b.ReportMetric(peakKiB/1024, "peak-MiB")
	b.ReportMetric(float64(largest)/1000, "largest-kB")
	b.ReportMetric(0, "ns/op")
}
