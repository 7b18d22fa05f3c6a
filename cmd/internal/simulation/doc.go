// Package simulation tests the promises under faults, in the manner of FoundationDB.
//
// The real loop, decisions, cluster workers and status branch run on a virtual
// clock, against simulated API servers and a git host in memory. Every request,
// watch event and message to the loop stops at a gate, and a seed decides which
// passes next, so a history can be replayed. A model that knows only what people
// committed checks each write and each push as it lands.
package simulation
