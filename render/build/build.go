// Package build runs kustomize and Helm. It is the public name of internal/remote/build.
package build

import "github.com/fleetwave/fleetwave/internal/remote/build"

type (
	// Cache runs builds, and keeps each by its inputs.
	Cache = build.Cache
	// Release is a chart with its values.
	Release = build.Release
	// Output is what a build made.
	Output = build.Output
	// File is one file of an Output.
	File = build.File
	// FileError is a failed build, with the place at fault.
	FileError = build.FileError
)

// IsKustomization reports whether a file has one of the names that kustomize reads.
func IsKustomization(name string) bool { return build.IsKustomization(name) }
