# shellcheck shell=bash
# Completes gpuctl and gpujobd from what their --help prints, so it knows every command and option.

# usage: _gpujob_terms COMMAND...
# Prints the terms that its help lists, such as "jungfrau convert" and "-o, --output FILE".
_gpujob_terms() {
	"$@" --help 2>/dev/null | sed -nE 's/^  ([^ ]+( [^ ]+)*).*/\1/p'
}

_gpujob() {
	local program=${1/#\~/$HOME} current=$2 previous=$3 command='' word term choices=()
	local -a commands words
	mapfile -t commands < <(_gpujob_terms "$program" | grep -v '^-')
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		for term in "${commands[@]}"; do
			[[ "$term " == "$command$word "* ]] && command+="$word " && break
		done
	done
	[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}

	read -ra words <<<"$command"
	while read -r term; do
		if [[ $previous == -* && " ${term/,/} " == *" $previous "* && ${term##* } != -* ]]; then
			[[ $term == *\|* ]] || return 0 # a value that is not a choice: offer files
			term=${term##* }
			mapfile -t COMPREPLY < <(compgen -W "${term//|/ }" -- "$current")
			return 0
		fi
		[[ $current == -* && $term == -* ]] && term=--${term#*--} && choices+=("${term%% *}")
	done < <(_gpujob_terms "$program" "${words[@]}")

	for term in "${commands[@]}"; do
		[[ $term == "$command"?* ]] && term=${term#"$command"} && choices+=("${term%% *}")
	done
	mapfile -t COMPREPLY < <(compgen -W "${choices[*]}" -- "$current")
}

complete -o default -F _gpujob gpuctl gpujobd
