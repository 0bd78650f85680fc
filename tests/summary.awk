# Counts the cases of Criterion and pytest in CTest's log, and lists what was skipped.
# usage: awk -f summary.awk skipped.txt LastTest.log

function number_in(pattern,    text) {
	if (!match($0, pattern))
		return 0
	text = substr($0, RSTART, RLENGTH)
	gsub(/[^0-9]/, "", text)
	return text + 0
}

FILENAME == ARGV[1] { skipped[++skips] = $0; next }

/^[0-9]+\/[0-9]+ Test: / { program = $3; program_passed = program_failed = 0 }

# Criterion calls a case that --filter left out "disabled".
/^\[SKIP\] / && !/is disabled$/ || /^SKIPPED / { sub(/^[^ ]+ /, ""); skipped[++skips] = program ": " $0 }
/^\[====\] Synthesis/ {
	program_passed += number_in("Passing: [0-9]+")
	program_failed += number_in("Failing: [0-9]+")
}
/[0-9]+ (passed|failed).* in [0-9.]+s/ {
	program_passed += number_in("[0-9]+ passed")
	program_failed += number_in("[0-9]+ failed")
}

# A program that names no case is one, and so is a failure outside any case.
/^Test Passed\./ && !program_passed { program_passed = 1 }
/^Test Failed\./ && !program_failed { program_failed = 1 }
/^Test (Passed|Failed)\./ { passed += program_passed; failed += program_failed }

END {
	printf "\n%d test cases passed and %d failed. %s\n", passed, failed, skips ? "Skipped:" : "Nothing was skipped."
	for (i = 1; i <= skips; i++)
		print "  " skipped[i]
}
