# In ~/.bashrc:                 eval "$(gitloop shell-init bash)"
# In ~/.zshrc, after compinit:  eval "$(gitloop shell-init zsh)"
function gitloop {
    local request folder code=0
    request=$(command mktemp "${TMPDIR:-/tmp}/gitloop-cd.XXXXXX") || return
    GITLOOP_CD_FILE=$request GITLOOP_PREVIOUS=${__gitloop_previous-} command gitloop "$@" || code=$?
    IFS= read -r -d '' folder <"$request" || true
    command rm -f -- "$request"
    if [ -d "$folder" ]; then
        __gitloop_previous=$PWD
        builtin cd -- "$folder" || return
    fi
    return "$code"
}
