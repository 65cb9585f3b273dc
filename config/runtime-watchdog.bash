# Bash completion for runtime-watchdog(8).
# shellcheck shell=bash

_runtime_watchdog_words() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -P "${3:-}" -- "$2")
}

_runtime_watchdog_files() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$1")
}

_runtime_watchdog() {
    local program=$1 word=$2 previous=$3 command='' verb='' options='--help --version --json --policy' i
    COMPREPLY=()
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}

    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
            --) return ;;
            --policy) [[ ${COMP_WORDS[++i]} == = ]] && ((i++)) ;;
            -*) ;;
            *) if [[ $command ]]; then verb=${verb:-${COMP_WORDS[i]}}; else command=${COMP_WORDS[i]}; fi ;;
        esac
    done

    case $previous in
        --policy | --kubelet-config | --output | -o) _runtime_watchdog_files "$word"; return ;;
        --format) _runtime_watchdog_words 'text json npd' "$word"; return ;;
        --only)
            _runtime_watchdog_words 'list tasks exec pods starts mounts network kubelet resources' "${word##*,}" "${word%"${word##*,}"}"
            return
            ;;
        --exec | --kubelet-args | --if-stopped | --reason) return ;;
    esac

    case $command in
        '')
            options+=' check explain doctor drill run status incidents repair alert-test'
            options+=' policy pause resume reload reserve bundle clear-conditions'
            ;;
        check) options+=' --format --only --exec' ;;
        drill) options+=' --yes containerd docker crio cri-dockerd' ;;
        run) options+=' --dry-run' ;;
        reserve) options+=' --kubelet-config --kubelet-args' ;;
        bundle) options+=' --output' ;;
        clear-conditions) options+=' --if-stopped' ;;
        pause) options+=' --reason 15min 1h 4h' ;;
        alert-test)
            [[ $word == -* ]] ||
                options=$("$program" policy show --changed 2>/dev/null | sed -n 's/^\[Alert \(.*\)\]$/\1/p')
            ;;
        incidents | repair)
            if [[ $command == repair ]]; then options+=' --yes'; else options+=' --summary'; fi
            [[ $word == -* ]] ||
                options=$("$program" incidents --json 2>/dev/null | grep -o '"id": *"[[:alnum:]-]*"' | cut -d'"' -f4)
            ;;
        policy)
            if [[ $word == -* ]]; then
                options+=' --changed'
            elif [[ $verb ]]; then
                _runtime_watchdog_files "$word"
                return
            else
                options='check show'
            fi
            ;;
    esac
    _runtime_watchdog_words "$options" "$word"
}

complete -F _runtime_watchdog runtime-watchdog
