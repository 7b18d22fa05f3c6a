package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// This file is about what status and the log say.

func TestAFinalizerThatHoldsARemovalIsNamedAndNoDeletionIsClaimed(t *testing.T) {
	w := parallel(t, staging)
	w.start()
	w.rollOut("fleet.yaml", rolling, "app.yaml", app("v1")+service("NS/held", ""))
	w.edit(staging, "cloud", "services/held", `{"metadata":{"finalizers":["example.com/balancer"]}}`)
	w.awaitState(w.push("fleet.yaml", ""), record.Terminating, "Service NS/held: its deletion waits for finalizer example.com/balancer (and ")
	w.equal("whether the log says that it was deleted", strings.Contains(w.log(), "deleted Service"), false)
	w.edit(staging, "cloud", "services/held", `{"metadata":{"finalizers":null}}`)
	w.eventually("the placement is let go", func() bool { return len(w.record().Placements) == 0 })
	w.contains("the log", w.log(), "deleted Service NS/held")
}

func TestAnErrorWhoseTextVariesMakesNoCommit(t *testing.T) {
	w := parallel(t, staging)
	w.kubectlApply(staging, f.Namespace("NS"))
	var calls atomic.Int32
	w.admitAfterWait("", "configmaps", app("probe"), func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Result: &metav1.Status{Message: fmt.Sprintf("attempt %d is refused, trace %s", calls.Add(1), rand.Text())}}
	})
	w.start()
	w.awaitState(w.push("fleet.yaml", rolling, "app.yaml", app("v1")), record.Failed, "is refused")
	tip, seen := w.git("ls-remote", "origin", statusBranch), calls.Load()
	w.eventually("it has been tried twice more", func() bool { return calls.Load() >= seen+2 })
	w.stop()
	w.once(1)
	w.equal("the status branch, after a restart too", w.git("ls-remote", "origin", statusBranch), tip)
}

func TestAServersWarningsStayInStatusUntilTheNextWrite(t *testing.T) {
	w := parallel(t, staging)
	w.kubectlApply(staging, f.Namespace("NS"))
	w.admitAfterWait("", "secrets", f.Secret("NS/probe", "x"), func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: true, Warnings: []string{string(request.Object.Raw)}}
	})
	secret := f.Secret("NS/db", "marker-in-a-warning")
	w.push("fleet.yaml", rolling, "app.yaml", idle("env: [{name: A}, {name: A}]", "")+secret)
	w.once(0)
	tip := w.git("ls-remote", "origin", statusBranch)
	w.once(0)
	w.equal("the status branch after a restart", w.git("ls-remote", "origin", statusBranch), tip)
	w.contains("the warnings", fmt.Sprint(w.placement().Binding(staging).Warnings[1].Message), "hides previous definition")
	w.push("app.yaml", idle("", "")+secret)
	w.once(0)
	w.contains("the status", w.cli(0, "status NS"), "the server warns of Secret NS/db: the server's words are withheld, as they may quote the values\n")
}

func TestASignInPageIsAnOutageAndAStrippedHeaderIsNone(t *testing.T) {
	w := parallel(t, staging)
	w.proxies[staging].setFault(func(out http.ResponseWriter, r *http.Request, forward http.Handler) bool {
		forward.ServeHTTP(unsigned{out}, r)
		return true
	})
	const prunable = ", annotations: {fleetwave.dev/prune: enabled}"
	w.push("fleet.yaml", withDefinitions, "app.yaml", app("v1")+widget("size: 1")+widgetDefinition(prunable, "size: {type: integer}", ""))
	w.once(0)
	w.push("app.yaml", app("v1"))
	w.once(0)
	w.proxies[staging].setFault(func(out http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.URL.Path != "/sign-in" {
			http.Redirect(out, r, "/sign-in", http.StatusFound)
		}
		return true
	})
	w.start()
	w.awaitState("", record.Degraded, "the answer, 302 Found, is not the API server's")
	w.equal("health", w.placement().Binding(staging).Health, record.Unreachable)
}

// unsigned is a reply without the header by which an API server is known.
type unsigned struct{ http.ResponseWriter }

func (u unsigned) WriteHeader(code int) {
	u.Header().Del("Audit-Id")
	u.ResponseWriter.WriteHeader(code)
}

func (u unsigned) Unwrap() http.ResponseWriter { return u.ResponseWriter }

func TestADeploymentsOldFailuresCountOnlyForItsPresentTemplate(t *testing.T) {
	s := newSeries(t)
	hasty := func(metadata, image string) string {
		return f.Workload("Deployment", "NS/web"+metadata, image, "progressDeadlineSeconds: 1, strategy: {type: Recreate}")
	}
	s.release(hasty("", "web:slow"))
	s.says(record.Broken, "its progress deadline has passed")
	s.release(hasty(", labels: {starts: nothing}", "web:slow"))
	s.says(record.Broken, "its progress deadline has passed")
	s.rollOut(hasty("", "web:1"))

	s.release(web("web:crashing"))
	s.says(record.Ailing, "CrashLoopBackOff")
	// Pods are first looked at after a second, so they are older than the next write.
	s.release(f.Workload("Deployment", "NS/web, labels: {starts: nothing}", "web:crashing", ""))
	s.says(record.Ailing, "CrashLoopBackOff")
}
