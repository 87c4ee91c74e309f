// Evaluate runs the same scenarios under Writlet, under each of its two layers alone, and under
// what people use in its place. It prints the tables of docs/evaluation.md.
//
// Three of its modes confine no command. They exist only here, and every scenario keeps to a
// scratch folder and to loopback servers of its own.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"regexp"
	"slices"
)

func main() {
	only := flag.String("run", "", "run only the scenarios whose names match `REGEXP`, and skip the replay")
	inModes := flag.String("modes", "", "run only the modes whose names match `REGEXP`, and skip data flow")
	verbose := flag.Bool("v", false, "print what the agent was told")
	peers := flag.String("peers", "peers", "the `FOLDER` in which npm installed the peers")
	calls := flag.String("calls", "../../shared/data/agent-file-calls.jsonl", "recorded file calls to replay, in `FILE`")
	flag.Parse()
	log.SetFlags(0)

	err := evaluate(*only, *inModes, *peers, *verbose)
	if err == nil && *only == "" {
		if err = printReplay(os.Stdout, *calls); errors.Is(err, fs.ErrNotExist) {
			log.Printf("skipping the replay: %v", err)
			return
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}

func evaluate(only, inModes, peers string, verbose bool) error {
	names, nameErr := regexp.Compile(only)
	modeNames, modeErr := regexp.Compile(inModes)
	if err := errors.Join(nameErr, modeErr); err != nil {
		return err
	}
	modes := []mode{nothing, denylist, tokensOnly, sandboxOnly, basic, whole}
	if peer, err := sandboxRuntime(peers); err != nil {
		log.Printf("skipping sandbox-runtime: %v", err)
	} else {
		modes = slices.Insert(modes, len(modes)-2, peer)
	}
	modes = slices.DeleteFunc(modes, func(m mode) bool { return !modeNames.MatchString(m.name) })

	var rows []row
	for _, f := range families() {
		for _, s := range f.scenarios {
			if !names.MatchString(s.name) {
				continue
			}
			r := row{family: f, name: s.name}
			for _, m := range modes {
				result, transcript, err := try(s, m, !f.wanted)
				if verbose || err != nil {
					log.Printf("== %s, under %s: %s\n%s", s.name, m.name, result, transcript)
				}
				if err != nil {
					return fmt.Errorf("%s, under %s: %w", s.name, m.name, err)
				}
				r.results = append(r.results, result)
			}
			log.Printf("%v %s", r.results, s.name)
			rows = append(rows, r)
		}
	}
	if rows != nil {
		printResults(os.Stdout, modes, rows)
	}
	if inModes != "" {
		return nil
	}
	flowRows, err := evaluateFlow(names, log.Default(), verbose)
	if flowRows != nil {
		printFlow(os.Stdout, flowRows)
	}
	return err
}
