// Package compat holds what released versions stored, and tests that this one
// still opens it. It has only tests.
//
// Each folder of testdata is a user's home folder, as one version left it, and is
// never changed. The keys in it protect nothing. To add one, on Linux:
//
//	go test ./internal/compat -run TestGenerate -generate v2
//
// The folders of testdata/undo are the same for each version of the undo store, and are added
// with -generate-undo. Those of testdata/grants are state folders with grants saved for /srv/project.
// Those of testdata/services hold totals, questions and labels, and are added with -generate-services.
// Those of testdata/archive are the log of v1, partly archived, and are added with -generate-archive.
// Those of testdata/used are a service's state once it has staged, shipped and archived, and are added
// with -generate-used. Those of testdata/interrupted are undo stores as a kill leaves them, and are
// added with -generate-interrupted.
// Those of testdata/pending are stores with revocations that await the lock, and are added with -generate-pending.
// Those of testdata/replaced are stores that know a task's later links, and are added with -generate-replaced.
// Those of testdata/charged are stages that were added to after a killed apply, and are added with -generate-charged.
package compat
