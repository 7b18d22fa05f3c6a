package sandbox

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedbatchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
)

// jobRunner stands in for the Job controller, which takes a second for each Job.
type jobRunner struct {
	client *typedbatchv1.BatchV1Client
	takes  time.Duration
}

func (r jobRunner) run(ctx context.Context) {
	follow(ctx, r.client.RESTClient(), "jobs", &batchv1.Job{}, func(ctx context.Context, job *batchv1.Job) {
		if suspended := job.Spec.Suspend != nil && *job.Spec.Suspend; !suspended && job.Status.CompletionTime == nil {
			time.AfterFunc(r.takes, func() { r.complete(ctx, job.DeepCopy()) })
		}
	})
}

func (r jobRunner) complete(ctx context.Context, job *batchv1.Job) {
	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1}
	for _, condition := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete} {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	_, _ = r.client.Jobs(job.Namespace).UpdateStatus(ctx, job, metav1.UpdateOptions{})
}
