package audit

// A recent is a map that forgets what has not been used for a while. It holds
// entries that weigh at least its limit, and at most about twice that.
type recent[K comparable, V any] struct {
	limit        int
	weight       int
	forgot       bool
	young, older map[K]weighed[V]
}

type weighed[V any] struct {
	value  V
	weight int
}

func (m *recent[K, V]) get(key K) (V, bool) {
	e, ok := m.young[key]
	if !ok {
		if e, ok = m.older[key]; ok {
			m.put(key, e.value, e.weight)
		}
	}
	return e.value, ok
}

func (m *recent[K, V]) put(key K, value V, weight int) {
	m.remove(key)
	if m.young == nil || m.weight >= m.limit {
		m.forgot = m.forgot || len(m.older) > 0
		m.older, m.young, m.weight = m.young, map[K]weighed[V]{}, 0
	}
	m.young[key] = weighed[V]{value, weight}
	m.weight += weight
}

func (m *recent[K, V]) remove(key K) {
	m.weight -= m.young[key].weight
	delete(m.young, key)
	delete(m.older, key)
}

// values returns all that is held, in no order.
func (m *recent[K, V]) values() []V {
	var all []V
	for _, generation := range []map[K]weighed[V]{m.older, m.young} {
		for _, e := range generation {
			all = append(all, e.value)
		}
	}
	return all
}
