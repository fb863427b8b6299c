"""The family of an operator, told from its name alone, so that any run can be grouped on any machine."""

import re
from functools import cache

UNCLASSIFIED = "unclassified"

# The first family that has a word of the name takes it, so the more telling words come first:
# aclnnAddRmsNorm is a normalisation, and no addition. Words may be run together, as "matmul" is in MatMul.
_KEYWORDS = {
    "backward": "backward grad",
    "foreach and optimizer": "foreach adam adamw adagrad adadelta lamb sgd rmsprop optimizer",
    "communication": "allreduce allgather alltoall alltoallv reducescatter",
    "mixture of experts": "moe groupedmatmul",
    "attention": "attention attn mla indexer deltarule pakvcache pacache",
    "rotary and gated": "rope rotary swiglu geglu glu",
    "quantisation": "quant dequant antiquant quantize dequantize",
    "loss": "loss crossentropy kldiv",
    "random": "random rand randperm dropout multinomial bernoulli uniform normal exponential",
    "padding": "pad",
    "convolution and pooling": "conv convolution pool maxpool avgpool upsample im2col col2im gridsampler resize",
    "matrix product": "matmul mm bmm mv addmm addmv addbmm baddbmm gemm dot einsum solve inverse",
    "sort and scan": "sort argsort topk kthvalue median unique searchsorted cumsum cumprod cummax cummin",
    "normalisation": "softmax layernorm rmsnorm batchnorm groupnorm instancenorm deepnorm",
    "indexing": "index gather scatter embedding where masked nonzero select take put repeatinterleave onehot",
    "clamp": "clamp clip",
    "comparison": "eq ne lt le gt ge equal isclose isnan isinf isfinite",
    "reduction": "reduce sum nansum mean prod max min amax amin argmax argmin all any norm std var logsumexp histc",
    "creation and copy": """zero one fill copy cast cat concat stack split chunk slice arange range linspace eye tril
        triu diag permute transpose repeat tile expand roll flip""",
    "binary": """add adds sub subs rsub mul muls div divs divide divides addcmul addcdiv pow fmod remainder lerp
        maximum minimum atan2 and or xor shift gcd""",
    "activation": """relu prelu gelu silu elu selu celu sigmoid hardsigmoid swish hardswish mish softplus softshrink
        hardshrink hardtanh threshold""",
    "unary": """abs neg not sign reciprocal sqrt rsqrt square exp expm1 log erf erfc erfinv sin cos tan asin acos atan
        sinh cosh tanh asinh acosh atanh ceil floor round trunc frac""",
}
_FAMILIES = {family: frozenset(words.split()) for family, words in _KEYWORDS.items()}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LONGEST_PHRASE = 3


@cache
def family_of(op: str) -> str:
    """Serves aclnnAddRmsNorm, add_rms_norm and MyAddRmsNormV2 alike. A name that tells nothing is UNCLASSIFIED."""
    words = [word.lower() for word in _WORD.findall(re.sub("(?i)^aclnn", "", op))]
    phrases = {
        "".join(words[start : start + length])
        for start in range(len(words))
        for length in range(1, _LONGEST_PHRASE + 1)
    }
    return next((family for family, keywords in _FAMILIES.items() if keywords & phrases), UNCLASSIFIED)
