package undo

import (
	"os"
	"reflect"
	"slices"
	"testing"
)

// FuzzSeal checks that a seal that is taken only takes changes away, observes only clean paths,
// and means the same once it is written again.
func FuzzSeal(f *testing.F) {
	const calls = "c\x01\x00\x01M\x00\x00\x01D\x00\x00\x00w\x02\x00\x0aD\x00\x00\x00"
	f.Add([]byte(calls), []byte("Z\x00\x00\x00V\x00\x00\x18L\x01\x00\x01"))
	f.Add([]byte(calls), []byte("R\x02\x00\x03U\x01\x00\x00A\x07\x00\x02"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, journalBytes, sealBytes []byte) {
		records, seal := shortForm(journalBytes), shortForm(sealBytes)
		for i := range seal {
			seal[i].time = int64(i + 1)
		}
		j, unsealed, again := &journal{dir: dir}, &journal{dir: dir}, &journal{dir: dir}
		if j.take(records, seal) != nil {
			return
		}
		must(t, unsealed.take(records, nil))
		want := slices.DeleteFunc(indexes(unsealed), func(i int) bool {
			return slices.ContainsFunc(seal, func(r record) bool { return r.kind == kindVoid && r.number == int64(i) })
		})
		if !slices.Equal(indexes(j), want) {
			t.Fatalf("the records %v count, and not %v", indexes(j), want)
		}
		for _, n := range j.tree().changed() {
			if !isPath(n.path()) || n.isOriginal() && !isPath(n.oldPath()) {
				t.Fatalf("a change is at %q, and was at %q", n.path(), n.oldPath())
			}
		}
		must(t, j.writeSeal())
		written, err := readRecords(dir + "/" + sealFile)
		must(t, err)
		must(t, again.take(records, written))
		if again.sealed != j.sealed || !slices.Equal(indexes(again), want) || !reflect.DeepEqual(again.left, j.left) {
			t.Errorf("%+v reads back as %+v", j, again)
		}
	})
}

func indexes(j *journal) (all []int) {
	for _, e := range j.events {
		all = append(all, e.index)
	}
	return all
}

// FuzzSteps checks that a stack that was cut off anywhere opens with its whole steps, and that the
// file then follows each pop. It takes no step, since their paths are anywhere.
func FuzzSteps(f *testing.F) {
	f.Add([]byte("I\x00\x00\x00v\x01\x02\x01k\x03\x00\x02"), uint8(3))
	f.Add([]byte("C\x00\x00\x00g\x01\x00\x00"), uint8(0))
	f.Add([]byte("d\x01\x00\x00"), uint8(0))
	s := &Store{dir: f.TempDir()}
	must(f, os.Mkdir(s.path(undoingFolder), 0o700))
	name := s.path(undoingFolder, stepsFile)
	f.Fuzz(func(t *testing.T, short []byte, cut uint8) {
		records := shortForm(short[:min(len(short), 64)])
		data := encode([]byte(firstLine), records)
		data = data[:max(0, len(data)-int(cut))]
		for len(records) > 0 && len(encode([]byte(firstLine), records)) > len(data) {
			records = records[:len(records)-1]
		}
		must(t, os.WriteFile(name, data, 0o600))
		stack, err := s.openSteps()
		if isStack := len(records) > 0 && (short[0] == 'I' || short[0] == 'C'); isStack != (err == nil) {
			t.Fatalf("%+v: %v", records, err)
		} else if !isStack {
			return
		}
		defer closeRead(stack.file)
		for ; len(records) > 0; records = records[:len(records)-1] {
			stored, err := readRecords(name)
			if err != nil || !reflect.DeepEqual(stored, records) || !reflect.DeepEqual(stack.records, records) {
				t.Fatalf("%+v is stored as %+v, %v", records, stored, err)
			}
			must(t, stack.pop())
		}
	})
}
