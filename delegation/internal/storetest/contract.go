// Package storetest holds every [delegation.Store] to one contract.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writlet/writlet/delegation"
)

// Contract tests a kind of store. Each call of open gives an empty one.
func Contract(t *testing.T, open func(*testing.T) delegation.Store) {
	for name, test := range map[string]func(*testing.T, delegation.Store){
		"limits":              limits,
		"all or nothing":      allOrNothing,
		"refunds":             refunds,
		"names":               names,
		"listing":             listing,
		"questions":           questions,
		"expiry":              expiry,
		"cancellation":        cancellation,
		"overlapping charges": overlappingCharges,
		"revocation race":     revocationRace,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

// Charge returns a charge on a counter that is kept for ever.
func Charge(counter string, amount, limit int64) delegation.Charge {
	return delegation.Charge{Counter: counter, Amount: amount, Limit: limit}
}

// Add fails the test unless the charges are refused for the counter over, or
// pass if that is "".
func Add(t testing.TB, s delegation.Store, over string, charges ...delegation.Charge) {
	t.Helper()
	if got, err := s.Add(t.Context(), charges); got != over || err != nil {
		t.Fatalf("Add(%v) = %q, %v; want %q", charges, got, err, over)
	}
}

// Value reads one counter.
func Value(t testing.TB, s delegation.Store, counter string) int64 {
	t.Helper()
	values, err := s.Read(t.Context(), []string{counter})
	must(t, err)
	return values[0]
}

// Holds fails the test unless the counter has that value.
func Holds(t testing.TB, s delegation.Store, counter string, want int64) {
	t.Helper()
	if got := Value(t, s, counter); got != want {
		t.Fatalf("counter %q is %d, want %d", counter, got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func limits(t *testing.T, s delegation.Store) {
	Add(t, s, "")
	Add(t, s, "a", Charge("a", 1, 0))
	Add(t, s, "a", Charge("a", 4, 3))
	Add(t, s, "", Charge("a", 2, 3))
	Add(t, s, "a", Charge("a", 2, 3))
	Add(t, s, "a", Charge("a", 1, math.MinInt64))
	Add(t, s, "", Charge("a", 1, 3))
	Add(t, s, "", Charge("a", 0, 1))
	Holds(t, s, "a", 3)

	Add(t, s, "", Charge("big", math.MaxInt64, math.MaxInt64))
	Add(t, s, "big", Charge("big", math.MaxInt64, math.MaxInt64))
	Holds(t, s, "big", math.MaxInt64)
}

func allOrNothing(t *testing.T, s delegation.Store) {
	Add(t, s, "", Charge("a", 1, 9), Charge("m", 1, 1))
	Add(t, s, "m", Charge("z", 1, 9), Charge("a", 1, 9), Charge("m", 1, 1), Charge("b", 1, 9))
	got, err := s.Read(t.Context(), []string{"z", "m", "b", "a", "m"})
	if want := []int64{0, 1, 0, 1, 1}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("Read = %v, %v; want %v", got, err, want)
	}
	if got, err := s.Read(t.Context(), nil); len(got) != 0 || err != nil {
		t.Fatalf("Read of nothing = %v, %v", got, err)
	}
}

func refunds(t *testing.T, s delegation.Store) {
	Add(t, s, "", Charge("a", 5, 5))
	Add(t, s, "", Charge("a", -2, 0))
	Holds(t, s, "a", 3)
	Add(t, s, "", Charge("a", math.MinInt64, 5), Charge("new", -1, 1))
	Holds(t, s, "a", 0)
	Add(t, s, "new", Charge("new", 2, 1))
}

func names(t *testing.T, s delegation.Store) {
	all := []string{"a", "A", "a ", "\u00e9", "e\u0301", "line\nend", `'"\%_{},`, "NULL", strings.Repeat("n", 256)}
	for i, name := range all {
		Add(t, s, "", Charge(name, int64(i+1), 99))
	}
	for i, name := range all {
		Holds(t, s, name, int64(i+1))
	}
}

func expiry(t *testing.T, s delegation.Store) {
	const moment = 20 * time.Millisecond
	keep := func(counter string, times ...time.Duration) {
		for _, d := range times {
			Add(t, s, "", delegation.Charge{Counter: counter, Amount: 1, Limit: 9, Keep: d})
		}
	}
	keep("not shortened", time.Hour, moment)
	keep("for ever", 0, moment)
	keep("longest", math.MaxInt64)
	keep("lengthened", moment, time.Hour)
	keep("made lasting", moment, 0)
	keep("brief", moment)
	time.Sleep(2 * moment)
	Holds(t, s, "brief", 0)
	Add(t, s, "", Charge("brief", 9, 9))
	Holds(t, s, "not shortened", 2)
	Holds(t, s, "for ever", 2)
	Holds(t, s, "longest", 1)
	// On a slow machine their first charge has expired before the second.
	if Value(t, s, "lengthened") == 0 || Value(t, s, "made lasting") == 0 {
		t.Error("a later charge did not keep its counter longer")
	}
}

func cancellation(t *testing.T, s delegation.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Add(ctx, []delegation.Charge{Charge("a", 1, 1)}); !errors.Is(err, context.Canceled) {
		t.Errorf("Add = %v", err)
	}
	if _, err := s.Read(ctx, []string{"a"}); !errors.Is(err, context.Canceled) {
		t.Errorf("Read = %v", err)
	}
	Holds(t, s, "a", 0)
}

// overlappingCharges names the same counters in every order, which deadlocks a
// store that locks them as given, while a reader looks for half of an Add.
func overlappingCharges(t *testing.T, s delegation.Store) {
	const limit = 100
	counters := []string{"a", "b", "c", "d"}
	var passed atomic.Int64
	var wg sync.WaitGroup
	for worker := range 16 {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(worker)))
			for range 10 {
				var charges []delegation.Charge
				for _, i := range random.Perm(len(counters)) {
					charges = append(charges, Charge(counters[i], 1, limit))
				}
				over, addErr := s.Add(t.Context(), charges)
				values, readErr := s.Read(t.Context(), counters)
				if err := errors.Join(addErr, readErr); err != nil || slices.Min(values) != slices.Max(values) {
					t.Errorf("counters are %v: %v", values, err)
				} else if over == "" {
					passed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	if passed.Load() != limit {
		t.Errorf("%d charges passed, want %d", passed.Load(), limit)
	}
	Holds(t, s, "a", limit)
}

// revocationRace revokes a parent in the midst of 10,000 checks of its children.
func revocationRace(t *testing.T, s delegation.Store) {
	const workers, each = 20, 500
	f := newFamily(t, s)
	var revoked atomic.Bool
	var started, finished sync.WaitGroup
	started.Add(workers)
	for i := range workers {
		child, err := f.root.Delegate(t.Context(), delegation.Terms{Scope: f.root.Scope(), Purpose: fmt.Sprint(i)})
		must(t, err)
		finished.Go(func() {
			if err := child.Err(t.Context()); err != nil {
				t.Errorf("before the revocation: %v", err)
			}
			started.Done()
			for late := 0; late < each && t.Context().Err() == nil; {
				after := revoked.Load()
				if err := child.Err(t.Context()); after && !errors.Is(err, delegation.ErrRevoked) {
					t.Errorf("a check begun after the revocation gave %v", err)
					return
				}
				if after {
					late++
				} else {
					time.Sleep(time.Microsecond)
				}
			}
		})
	}
	started.Wait()
	if err := delegation.Revoke(t.Context(), s, f.root.ID()); err != nil {
		t.Error(err)
	}
	revoked.Store(true)
	finished.Wait()
}
