// Package e2e tests the built binary against real API servers, real git, a real
// Gitea and a real Prometheus. The tests share three control planes; each has a
// namespace, a repository and an installation of its own.
package e2e
