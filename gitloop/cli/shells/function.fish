# In ~/.config/fish/config.fish:  gitloop shell-init fish | source
function gitloop
    set -l request (command mktemp -t gitloop-cd.XXXXXX); or return
    GITLOOP_CD_FILE=$request GITLOOP_PREVIOUS="$__gitloop_previous" command gitloop $argv
    set -l code $status
    set -l folder (string collect <$request)
    command rm -f -- $request
    if test -d "$folder"
        set -g __gitloop_previous $PWD
        cd $folder; or return
    end
    return $code
end
