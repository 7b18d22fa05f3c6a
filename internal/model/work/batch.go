package work

import (
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Batch is a workload that is being released in steps. Both renderings have it.
type Batch struct {
	Workload object.Key
	record.Shape
	Stable, Update *contents.Rendering
}

// Workload is what a cluster shows of a Batch.
type Workload struct {
	// Error is why the rest could not be read.
	Error string
	UID   string
	// Observed is set once the batch's objects are applied, and their controllers have seen them.
	Observed bool
	// Refused is set, and Observed is not, if the change cannot be made in batches.
	Refused bool
	// Settled is set if the workload is healthy as it was last applied.
	Settled bool
	// StableFails is set if the old version is visibly in trouble, so that waiting for it is in vain.
	StableFails bool
	// Rerouted is set once Services and routes are as the shape has them.
	Rerouted bool

	Replicas   int
	Autoscaled bool
	// Updated and Ready count new pods.
	Updated, Ready int
	// Revision is the label that all pods share before the first step, or "".
	Revision string
	// Number is the revision that a Deployment's controller has counted up to.
	Number string

	Temporaries int
	Unbatched   []string
}
