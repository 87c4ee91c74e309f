package exectool

import (
	"os"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/staged"
)

func (u user) has(name string) string {
	text, _ := os.ReadFile(u.home + "/" + name)
	return string(text)
}

func TestGrantsAreInTheHome(t *testing.T) {
	for _, workspace := range []string{"../work", "work", "src/work", ".cache/work", "."} {
		t.Run(workspace, func(t *testing.T) {
			inBothTiers(t, func(t *testing.T, tier string) {
				u := newUser(t, tier, workspace, map[string]string{
					".tool/state": "old\n", ".config/app/state": "old\n", ".cache/models/a": "model\n",
					".linked": "-> disk/linked", "disk/linked/state": "old\n",
					"notes": "notes\n", "private": secret, ".gitconfig": identity,
				})
				grants := []capability.Request{
					capability.Write("~/.tool", "~/.config/app", "~/disk/linked"),
					capability.Read("~/notes", "~/.cache/models"), withTools("git", "go", "node", "rust"),
				}
				if workspace != "." {
					grants = append(grants, capability.Write("."))
				}
				ctx := u.Context(grants...)
				u.passes(ctx, `for d in ~/.tool "${XDG_CONFIG_HOME:-$HOME/.config}/app" ~/.linked
					do echo new > $d/state; done`)
				u.passes(ctx, "echo more >> "+u.home+"/.tool/state")
				got := u.has(".tool/state") + u.has(".config/app/state") + u.has(".linked/state")
				if got != "new\nmore\nnew\nnew\n" {
					t.Errorf("the host has %q", got)
				}
				u.agrees(ctx, `cat ~/notes "${XDG_CACHE_HOME:-$HOME/.cache}/models/a" && git config user.name`)

				u.passes(ctx, "echo a > ~/.own && mkdir ~/.config/other && echo a > ~/.config/other/own")
				u.passes(ctx, "cat ~/.own ~/.config/other/own")
				u.fails(ctx, "cat ~/private", "cat "+u.home+"/private", "echo x > ~/notes")
				if u.has(".own")+u.has(".config/other/own") != "" || u.has(".gitconfig") != identity {
					t.Error("a private file reached the host")
				}
			})
		})
	}
}

func TestWorkspaceIsInTheHome(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", map[string]string{"work/a": "old\n"})
		ctx := u.writer()
		u.passes(ctx, "echo new > ~/work/a && touch ~/own")
		u.fails(ctx, "echo x > ../beside")
		if u.has("work/a") != "new\n" {
			t.Errorf("the host has %q", u.has("work/a"))
		}
		_, result := u.confined(u.Context(capability.Read("."), withTools()), "echo x > ~/work/a")
		if len(result.Denials) != 1 || result.Denials[0].Target != u.work+"/a" {
			t.Errorf("got %v", result.Denials)
		}
	})
}

func TestWholeHomeIsGranted(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		const npmrc = "_auth=" + secret + "\n"
		u := newUser(t, tier, ".", map[string]string{".gitconfig": identity, ".npmrc": npmrc})
		before := u.does("find . | sort")
		ctx := u.writer("git", "go", "node", "rust")
		u.agrees(ctx, "echo $HOME && git config user.name")
		u.passes(ctx, "echo new > ~/made")
		if u.has("made") != "new\n" || u.has(".gitconfig") != identity || u.has(".npmrc") != npmrc {
			t.Error("the home is not as it should be")
		}
		if after := u.does("rm made; find . | sort"); after != before {
			t.Errorf("the home now holds:\n%s", after)
		}
	})
}

func TestGrantsInTheHomeAreFolders(t *testing.T) {
	u := newUser(t, "full", "src/work", map[string]string{".config/app/a": "", ".config/app/.env": secret, "data/b": ""})
	u.does("mkfifo ~/data/fifo")
	ctx := u.Context(capability.Write(".", "~/.config/app", "~/.absent"), capability.Read("~/data"), withTools())
	u.agrees(ctx, "echo $HOME && find ~/data ~/.config/app -name '[ab]' && cd ~/src/work && pwd -P")
	u.does("exec 3<> ~/data/fifo")
	u.failsWith(ctx, denied, "mv /.writlet/home/.config /.writlet/home/.moved")
	u.fails(ctx, "grep marker ~/.config/app/.env", "mv ~/.config ~/.moved",
		"mv ~/src ~/moved", "echo x > ../beside", "exec 3<> ~/data/fifo")
	u.passes(ctx, "echo x > ~/.absent")
	if u.has(".absent") != "x\n" {
		t.Error("a granted file that was absent could not be made")
	}
}

func TestStagedGrantsAreInTheHome(t *testing.T) {
	u := newUser(t, "full", "work", map[string]string{".tool/state": "old\n", ".toolrc": "old\n"})
	store, err := staged.Open(u.Guard, u.State+"/stages")
	must(t, err)
	stage, err := store.New()
	must(t, err)
	defer func() { must(t, stage.Close()) }()
	u.runner.config.Stage = stage
	ctx := u.Context(capability.Request{Edit: []string{".", "~/.tool", "~/.toolrc", "~/.new"}}, withTools())
	u.passes(ctx, "echo new | tee ~/.tool/state ~/.toolrc ~/.new ~/work/a ~/.own")
	u.passes(ctx, "cat ~/.own && echo more >> ~/.new")
	must(t, stage.Apply(ctx, nil))
	got := []string{u.has(".tool/state"), u.has(".toolrc"), u.has(".new"), u.has("work/a"), u.has(".own")}
	if strings.Join(got, "") != "new\nnew\nnew\nmore\nnew\n" {
		t.Errorf("the host has %q", got)
	}
}
