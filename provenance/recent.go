package provenance

// A recent is a map that forgets its oldest entries.
type recent[K comparable, V any] struct{ young, old map[K]V }

// put adds an entry. At least limit are kept, and at most twice as many.
func (m *recent[K, V]) put(key K, value V, limit int) {
	if m.young == nil || len(m.young) >= limit {
		m.young, m.old = map[K]V{}, m.young
	}
	m.young[key] = value
}

func (m *recent[K, V]) get(key K) (value V, ok bool) {
	if value, ok = m.young[key]; !ok {
		value, ok = m.old[key]
	}
	return value, ok
}

func (m *recent[K, V]) remove(key K) {
	delete(m.young, key)
	delete(m.old, key)
}
