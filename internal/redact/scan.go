package redact

import (
	"slices"
	"strings"
)

// lookahead is how far the end of a user name or password is sought. It keeps the work linear.
const lookahead = 128

// A scanner reads text once, a word at a time. The text may be a script, prose or
// JSON, so it judges by what is next to a word and parses no language.
type scanner struct {
	text  string
	at    int
	found []span

	previous [2]string // the last two words, the nearer first
	programs []string  // those in this command whose short options matter
	url      span      // the last URL that began
	urlQuote quote
}

func (s *scanner) rest() string { return s.text[s.at:] }

// skip moves past prefix, if that is next.
func (s *scanner) skip(prefix string) bool {
	found := strings.HasPrefix(s.rest(), prefix)
	if found {
		s.at += len(prefix)
	}
	return found
}

// skipAny moves past any of a set of bytes, and reports whether there were some.
func (s *scanner) skipAny(set string) bool {
	n := len(s.rest()) - len(strings.TrimLeft(s.rest(), set))
	s.at += n
	return n > 0
}

// take withholds the next n bytes.
func (s *scanner) take(n int, q quote) {
	if n > 0 && (q.isLiteral() || !isReference(s.rest()[:n])) {
		s.found = append(s.found, span{s.at, s.at + n})
	}
	s.at += n
}

func (s *scanner) scan() {
	for s.at < len(s.text) {
		if n := wordLength(s.rest()); n > 0 {
			word := s.rest()[:n]
			q := s.quoteBefore()
			s.at += n
			s.afterWord(word, q)
			s.previous = [2]string{word, s.previous[0]}
			continue
		}
		switch {
		case s.skip("\\\n"):
		case s.skip("\n"), s.skip("| "), s.skip("&&"):
			s.programs = nil
		case s.skip("?"), s.skip("#"):
			s.query()
		default:
			s.at++
		}
	}
}

// quoteBefore returns the quote that opens just before the next word. That of a
// script for "sh -c" does not count: it holds many words.
func (s *scanner) quoteBefore() quote {
	if s.at == 0 || strings.IndexByte(quotes, s.text[s.at-1]) < 0 || isOption(s.previous[0], "c") {
		return ""
	}
	if s.at > 1 && s.text[s.at-2] == '\\' {
		return quote(s.text[s.at-2 : s.at])
	}
	return quote(s.text[s.at-1 : s.at])
}

// isOption reports whether word is a short option with that letter, or a few that end in it.
func isOption(word, letter string) bool {
	const longest = len("-fsSLu")
	return len(word) <= longest && word != "" && word[0] == '-' &&
		!strings.HasPrefix(word, "--") && strings.HasSuffix(word, letter)
}

// afterWord takes any credential that word is, or announces.
func (s *scanner) afterWord(word string, q quote) {
	start := s.at - len(word)
	switch {
	case s.skip("://"):
		s.authority(word, q)
	case isToken(word):
		s.found = append(s.found, span{start, s.at})
	case word == "-----BEGIN":
		s.privateKey()
	case strings.EqualFold(word, "bearer") && strings.HasPrefix(s.rest(), " "):
		s.bearer()
	case s.shortOption(word, q):
	case namesCredential(word):
		s.named(word, q)
	case word == "--user", word == "--proxy-user", word == "-U", isOption(word, "u"):
		s.userOption(q)
	case strings.HasPrefix(word, "-u") && strings.HasPrefix(s.rest(), ":") && slices.Contains(s.programs, "curl"):
		s.at = start + len("-u")
		s.userAndPassword(q.length(s.rest(), operators+blanks), q)
	case shortOptions[word] != "" || slices.Contains(otherUseOfU, word):
		if s.at > s.url.end && !slices.Contains(s.programs, word) {
			s.programs = append(s.programs, word)
		}
	case strings.HasPrefix(s.rest(), ":"):
		s.dataSource(word, q)
	}
}

// named takes the value that follows a credential's name.
func (s *scanner) named(name string, q quote) {
	start := s.at - len(name)
	before := strings.TrimRight(s.text[:start], blanks)
	isHeader := namesHeader(name) && (q != "" || name != strings.ToLower(name)) ||
		isOption(s.previous[0], "H") || s.previous[0] == "--header"
	isSetting := s.previous[0] == "set" && strings.HasPrefix(s.previous[1], "config")
	switch {
	case strings.HasPrefix(s.rest(), "=="):
	case s.skip("="):
		s.value(q)
	case isHeader && s.skip(":"):
		s.header(name, q)
	case name[0] == '-' && !strings.HasPrefix(name, "--no-"), isSetting:
		if s.toArgument(q) {
			s.value("")
		}
	case strings.HasSuffix(before, "\n") && s.skip(": "): // YAML
		s.value("")
	default: // a member or variable of some language, if its value is in quotes
		s.skip(string(q))
		s.skipAny(blanks)
		if s.skipAny(":=>") {
			s.skipAny(blanks)
			if quoteAt(s.rest()) != "" {
				s.value("")
			}
		}
	}
}

// toArgument moves from the end of an option, which began in q, to the next argument.
// It reports whether there is one that is not another option.
func (s *scanner) toArgument(q quote) bool {
	if q != "" && s.skip(string(q)) {
		s.skip(",")
	}
	apart := s.skipAny(blanks)
	for s.skip("\\\n") {
		s.skipAny(blanks)
	}
	return apart && !strings.HasPrefix(strings.TrimLeft(s.rest(), quotes), "-")
}

// open moves past any quote that opens a value inside outer, and returns the one that then applies.
func (s *scanner) open(outer quote) quote {
	rest := strings.TrimPrefix(s.rest(), "$")
	q := quoteAt(rest)
	if q == "" || q == outer || outer == wordQuote {
		return outer
	}
	inside := rest[len(q):]
	if strings.HasPrefix(inside, " ") { // it closes a quotation that began further back
		return outer
	}
	s.at = len(s.text) - len(inside)
	return q
}

// value takes one argument, or the rest of one that began in q.
func (s *scanner) value(q quote) {
	q = s.open(q)
	s.take(q.length(s.rest(), operators+blanks), q)
}

func (s *scanner) header(name string, q quote) {
	stops := operators + blanks
	if s.skipAny(blanks) {
		stops = operators
	}
	q = s.open(q)
	scheme := strings.ToLower(s.rest()[:wordLength(s.rest())])
	if slices.Contains([]string{"bearer", "basic", "token"}, scheme) && strings.HasPrefix(s.rest()[len(scheme):], " ") {
		s.at += len(scheme)
		s.skipAny(blanks)
		stops = operators + blanks
	}
	if strings.HasSuffix(strings.ToLower(name), "cookie") {
		s.take(q.listLength(s.rest(), stops, ';'), q)
	} else {
		s.take(q.length(s.rest(), stops), q)
	}
}

// bearer asks for more than a plain word, since prose speaks of bearer tokens.
func (s *scanner) bearer() {
	s.skipAny(blanks)
	n := quote("").length(s.rest(), operators+blanks+",")
	if strings.Trim(s.rest()[:n], "abcdefghijklmnopqrstuvwxyz.") != "" {
		s.take(n, "")
	}
}

func (s *scanner) privateKey() {
	const label, longest = "PRIVATE KEY-----", len(" ENCRYPTED PRIVATE KEY-----")
	i := strings.Index(s.rest()[:min(len(s.rest()), longest)], label)
	if i < 0 {
		return
	}
	s.at += i + len(label)
	key, _, _ := strings.Cut(s.rest(), "-----END")
	s.take(len(key), "")
}

// shortOption takes the value of an option that is a credential to a program of this command.
func (s *scanner) shortOption(word string, q quote) bool {
	i := slices.IndexFunc(s.programs, func(p string) bool {
		return shortOptions[p] != "" && strings.HasPrefix(word, shortOptions[p])
	})
	if i < 0 {
		return false
	}
	program := s.programs[i]
	s.programs = slices.Delete(s.programs, i, i+1) // the next -p is that of the ssh which sshpass runs
	s.at -= len(word) - len(shortOptions[program])
	switch {
	case s.rest() != "" && strings.IndexByte(blanks+string(q), s.rest()[0]) < 0:
		s.value(q)
	case strings.HasPrefix(program, "mysql"), program == "mariadb": // they prompt, and the next word is a database
	case s.toArgument(q):
		s.value("")
	}
	return true
}

// userOption takes the password in what follows -u.
func (s *scanner) userOption(q quote) {
	if !s.skip("=") {
		if !s.toArgument(q) {
			return
		}
		q = ""
	}
	q = s.open(q)
	user, password, found := strings.Cut(s.rest()[:min(len(s.rest()), lookahead)], ":")
	isOther := slices.ContainsFunc(s.programs, func(p string) bool { return slices.Contains(otherUseOfU, p) }) &&
		!slices.Contains(s.programs, "curl")
	isIDs := strings.Trim(user+password[:wordLength(password)], digits) == ""
	isPair := found && !strings.ContainsAny(user, operators+blanks) && !strings.HasPrefix(password, "//")
	if isPair && !isOther && !isIDs {
		s.userAndPassword(q.length(s.rest(), operators+blanks), q)
	}
}
