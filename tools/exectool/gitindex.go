package exectool

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/git"
)

// settleIndexes keeps git from having to open a tracked file that commands may not read. It
// counts in seconds, so distrusts what was written in the same one as the index, as after a
// clone. Default protections need none of this, since they yield to what the index records.
func (s *confinement) settleIndexes(grant *delegation.Grant, workspace string) {
	tops := s.partRepositories(workspace)
	isUsers := func(e capability.Exception) bool { return e.Origin != capability.FromDefaults }
	if slices.ContainsFunc(grant.Scope().Effects().Read.Exceptions(), isUsers) {
		tops = append(tops, repositoryOf(workspace, workspace))
	}
	for _, top := range tops {
		file := realPath(git.FolderOf(top), "index")
		if !s.effects.Write.Contains(file, false) {
			continue
		}
		index, err := git.ReadIndex(git.FolderOf(top))
		isUnreadable := func(e git.Entry) bool { return !s.canRead(filepath.Join(top, e.Name), false) }
		racy := slices.DeleteFunc(index.Entries, func(e git.Entry) bool {
			return e.Modified.Unix() < index.Written.Unix()
		})
		if err == nil && !index.Split && slices.ContainsFunc(racy, isUnreadable) {
			settle(file, index.Written, top, racy)
		}
	}
}

// settle moves an index's time to the next second, as a later "git status" would. It does
// so only if nanoseconds show that git would miss no change to the racy entries.
func settle(file string, written time.Time, top string, racy []git.Entry) {
	next := time.Unix(written.Unix()+1, 0)
	const tick = 20 * time.Millisecond // file times lag the clock by up to this
	wait := time.Until(next) + tick
	if wait > time.Second+tick {
		return
	}
	time.Sleep(wait)
	for _, e := range racy {
		info, err := os.Lstat(filepath.Join(top, e.Name))
		looksSame := err == nil && uint32(info.Size()) == e.Size && info.ModTime().Unix() == e.Modified.Unix()
		mayDiffer := looksSame && (!info.ModTime().Equal(e.Modified) || e.Modified.After(written))
		if mayDiffer || !filepath.IsLocal(e.Name) {
			return
		}
	}
	_ = os.Chtimes(file, time.Time{}, next) // at worst, git says that it cannot open the file
}
