// Package recent has a map of bounded size, for caches and for readers of logs of any length.
package recent

import "iter"

// A Map forgets what has not been used for a while. It holds entries that weigh
// at least Limit, and at most about twice that. It is not safe for concurrent use.
type Map[K comparable, V any] struct {
	Limit int
	// Dropped, if not nil, is told of each key that is dropped for want of room. It must not use the map.
	Dropped func(K)

	// When the young generation fills, it takes the place of the older.
	young, older map[K]entry[V]
	weight       int // of young
	forgot       bool
}

type entry[V any] struct {
	value  V
	weight int
}

// Get returns the value under key, which counts as using it.
func (m *Map[K, V]) Get(key K) (V, bool) {
	e, ok := m.young[key]
	if ok {
		return e.value, true
	}
	e, ok = m.older[key]
	if ok {
		m.Put(key, e.value, e.weight)
	}
	return e.value, ok
}

// Put adds or replaces an entry.
func (m *Map[K, V]) Put(key K, value V, weight int) {
	m.Remove(key)
	if m.young == nil || m.weight >= m.Limit {
		for old := range m.older {
			m.forgot = true
			if m.Dropped != nil {
				m.Dropped(old)
			}
		}
		m.older, m.young = m.young, map[K]entry[V]{}
		m.weight = 0
	}
	m.young[key] = entry[V]{value, weight}
	m.weight += weight
}

// Remove drops an entry, if it is there.
func (m *Map[K, V]) Remove(key K) {
	m.weight -= m.young[key].weight
	delete(m.young, key)
	delete(m.older, key)
}

// Forgot reports whether any entry has been dropped for want of room.
func (m *Map[K, V]) Forgot() bool { return m.forgot }

// All yields what is held, in no order. The map must not be used meanwhile.
func (m *Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, generation := range []map[K]entry[V]{m.older, m.young} {
			for key, e := range generation {
				if !yield(key, e.value) {
					return
				}
			}
		}
	}
}

// Values returns what is held, in no order.
func (m *Map[K, V]) Values() []V {
	var all []V
	for _, value := range m.All() {
		all = append(all, value)
	}
	return all
}
