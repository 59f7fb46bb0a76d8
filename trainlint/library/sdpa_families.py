"""The model families of transformers 5.27.1. scripts/sdpa_table.py writes this file."""

from trainlint.source.words import words

WITHOUT_SDPA = words(
    "align alignvision autoformer bark bigbird bigbirdpegasus bit blip blipvision bloom bridgetower "
    "bridgetowervision bros canine clap clapaudio clvp convbert convnext convnextv2 cpmant cvt dabdetr dac deberta "
    "debertav2 deepseekv4 depthanything dinat dinov3convnext donut donutswin efficientnet encodec falconmamba "
    "fastspeech2conformer flaubert flava flavaimage flint fnet focalnet fsmt funnel gemma2 git glpn gotocr2 gptneo "
    "gptneoxjapanese gptoss granitemoeswa graniteswa groundingdino groupvit groupvitvision hgnetv2 hiera "
    "higgsaudiov2tokenizer hyv4 ibert imagegpt informer inkling2loop inkling2looptext jev layoutlmv2 led levit lilt "
    "longformer longt5 luke lxmert mamba mamba2 markuplm mask2former megatronbert mgpstr mimov2flash "
    "mmgroundingdino mobilenetv1 mobilenetv2 mobilevit mobilevitv2 mpnet mpt mra mvp nllbmoe nystromformer "
    "omdetturbo oneformer openai openaigpt openaiprivacyfilter patchtsmixer pegasusx perceiver poolformer pplcnet "
    "pplcnetv3 pplcnetv4 ppocrv5mobiledet ppocrv5serverdet ppocrv6mediumdet ppocrv6smalldet promptdepthanything "
    "prophetnet pvt pvtv2 reformer regnet rembert resnet roformer rwkv seggpt sewd slanet slanext speech2text "
    "speecht5 speechtotext splinter squeezebert superglue superpoint swiftformer swin2sr swinv2 switchtransformers "
    "t5gemma tabletransformer tapas textnet timeseriestransformer timesformer tipsv2dpt trocr tvp univnet upernet "
    "uvdoc vaultgemma vibevoiceacoustictokenizer videoprism videoprismvision vilt visualbert vitdet vitmatte "
    "vitpose vits wavlm wavtokenizer xcodec xglm xlm xlnet xlstm yoso zoedepth "
)

LOOKALIKES_WITH_SDPA = words(
    "bitnet blip2 blip2vision deformabledetr embeddinggemma2 embeddinggemma2text gptneox hyv4vl instructblip "
    "instructblipvideo instructblipvideovision instructblipvision kyutaispeechtotext sam2hieradet shieldgemma2 "
    "t5gemma2 t5gemma2text vitposebackbone xcodec2 xlmroberta xlmrobertaxl "
)
"""Their names contain one of the above."""
