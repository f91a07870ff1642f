# Each shell that the launcher starts sources this before its script.
#
# A default in the environment could not be told from an export of the same value. So the variables
# that default to each other stay unexported here, until the script exports them.
{
    for _npu_entry in ${NPU_BRIDGE_DEFAULTS-}; do
        case $_npu_entry in
        "ASCEND_DEVICE_ID=${ASCEND_DEVICE_ID-}" | "DEVICE_ID=${DEVICE_ID-}" | \
            "RANK_ID=${RANK_ID-}" | "DEVICE_INDEX=${DEVICE_INDEX-}")
            unset "${_npu_entry%%=*}"
            eval "${_npu_entry%%=*}=\${_npu_entry#*=}"
            ;;
        ASCEND_DEVICE_ID=* | DEVICE_ID=* | RANK_ID=* | DEVICE_INDEX=*) ;;
        *) _npu_kept="${_npu_kept-} $_npu_entry" ;;
        esac
    done
    export NPU_BRIDGE_DEFAULTS="${_npu_kept-}"
    unset _npu_entry _npu_kept
    : "${ASCEND_DEVICE_ID:=${DEVICE_ID:-0}}" "${DEVICE_ID:=$ASCEND_DEVICE_ID}"
    : "${RANK_ID:=${DEVICE_INDEX:-0}}" "${DEVICE_INDEX:=$RANK_ID}"
} 2>/dev/null
if [ -n "${BASH_VERSION-}" ] && [ -r "${NPU_BRIDGE_BASH_ENV-}" ]; then
    . "$NPU_BRIDGE_BASH_ENV"
fi
