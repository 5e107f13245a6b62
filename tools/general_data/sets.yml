# The public sets that the general model is trained on, beside VOC and COCO.
# `licence` is what each uploader states. `paths` are taken from `repository` at `commit`.
# A `names` file gives the classes of YOLO labels. Boxes of the classes in `ignore` count neither
# as objects nor as background, `keep` drops all other classes, and `same` joins synonyms.

rf100_road_signs:
  shows: Road signs, close
  repository: hand240503/Yolov8-road-sign-detection
  commit: "0086216a965c10d10f017c0d315c753f075e7195"
  licence: CC BY 4.0
  paths: [road-signs-2/train]
  names: road-signs-2/data.yaml
signs55:
  shows: Road signs in streets
  repository: Akzhan17/traffic-sign-detector
  commit: "8bc6932b9dc006aadfbe1a256f1991fd5010caf4"
  licence: CC BY 4.0
  paths: [dataset/data/images/train, dataset/data/labels/train]
  names: training/data.yaml
rf100_cable_damage:
  shows: Damage on cables
  repository: Josee1031/CableGuard
  commit: "9091ba417747292bd0e2c6fd002f93409572641d"
  licence: CC BY 4.0
  paths: [cable-damage-2/train]
  names: cable-damage-2/data.yaml
thermal_cheetah:
  shows: Cheetahs in thermal video
  repository: Abdulrehman786302/Cheetah-detection-from-thermal-images
  commit: "1c0be1a488c340650a0fb4b1c44ea27dc41397af"
  licence: CC BY 4.0
  paths: [data/train]
  names: data/data.yaml
hit_uav:
  shows: People and cars, thermal, from a drone
  repository: suojiashun/HIT-UAV-Infrared-Thermal-Dataset
  commit: "f8100db7ce3ab602005dd9f32854bb57d4de9b87"
  licence: CC BY 4.0
  paths: [normal_xml/Annotations, normal_xml/JPEGImages]
  ignore: [DontCare]
dental_xray:
  shows: Findings in dental X-rays
  repository: AayushKarna/dental-detection-backend
  commit: "0807cf912a8cfa22e2d59936bab030a2db192e6a"
  licence: CC BY 4.0
  paths: [data/train]
  names: data.yaml
trees:
  shows: Tree crowns from above
  repository: KillerJacKTM05/TreeCountingProgram
  commit: "141596ef86d252e8c141b1c9627ab0befd4d46fc"
  licence: CC BY 4.0
  paths: [Dataset/train]
  names: Dataset/data.yaml
craters:
  shows: Craters
  repository: AryanshVasu/YOLO5-crater-detection
  commit: "6cb56558c476a70cc69bd189be4d4affa8cbf206"
  licence: CC BY 4.0
  paths: [datasets/train]
  names: datasets/data.yaml
shelf_femsa:
  shows: Products on shelves
  repository: ferrc897/HACK_FEMSA
  commit: "57bed4bc95db8737589a618a94a202fbd3679d6c"
  licence: CC BY 4.0
  paths: [model/train]
  names: model/data.yaml
snack_packs:
  shows: Snack packs
  repository: abyanramzi/detectron2-retail-product-counting
  commit: "80a8bb89e8d0ee1df529126cc84629a5475db747"
  licence: CC BY 4.0
  paths: [datasets/train]
plant_disease:
  shows: Diseased leaves and fruit
  repository: 0x90Vold/Plant-Disease-Detection
  commit: "819dcb9809052e838d429d630990f284b62e6a0c"
  licence: CC BY 4.0
  paths: [train]
  names: data.yaml
tomato_count:
  shows: Tomatoes on a belt
  repository: CodeNBucket/Custom-Tomato-Counter
  commit: "cc383c05aa809e801cebc7ae3bef204eadd02ff7"
  licence: CC BY 4.0
  paths: [dataset/train]
  names: dataset/data.yaml
nuts:
  shows: Nuts
  repository: chillv1nelo211/Computer-vision-detection-of-pistachio
  commit: "afe9b7ea12d27751fd243b80892e1a31acc6bf93"
  licence: CC BY 4.0
  paths: [train]
  names: data.yaml
varroa:
  shows: Mites on bees
  repository: nourbenammar/varroaa
  commit: "d1a5c30b172c2c5fed08749763ed4bc9921b1d79"
  licence: CC BY 4.0
  paths: [train]
  same:
    - [varroa, Varroa, varroa_mite]
geese:
  shows: Geese
  repository: ryancwelch/goose_detector
  commit: "7a414c03ac72dcbdbede29339ee378164fab34b4"
  licence: CC BY 4.0
  paths: [data/train]
  names: data/data.yaml
colonies:
  shows: Bacterial colonies
  repository: ksy6623/colony.v1i.yolov8
  commit: "642e2c4a1a6130149955cb55abbf3bdf91e0d41d"
  licence: MIT
  paths: [train]
  names: data.yaml
bolts_washers:
  shows: Bolts and washers
  repository: 3bsalam-1/Screw-Detector
  commit: "3898455b154f043928a543c4ece2350daaf76559"
  licence: MIT
  paths: [data/raw/train]
  names: data/configs/data.yaml
iot_boards:
  shows: Circuit boards
  repository: DoNguyenAnhTuan/IoTKITs-dataset
  commit: "00c3faf9d59437c33517233f9432540db335d334"
  licence: CC BY 4.0
  paths: [train]
bike_parts:
  shows: Bicycle parts
  repository: danielhellebust/bike_part_detector_yolov7
  commit: "ecbccaf1bf9a282e0355522902adadecd6959bfb"
  licence: MIT
  paths: [train]
  names: data.yaml
math_symbols:
  shows: Written symbols
  repository: MajidrNEO1879/arithmetic-detection
  commit: "85b9bdc82e00b731bd920a7f45b118030cec707b"
  licence: CC BY 4.0
  paths: [data/train]
  ignore: [other_class]
  same:
    - ["0", zero]
    - ["1", one]
    - ["2", two]
    - ["3", three]
    - ["4", four]
    - ["5", five]
    - ["6", six]
    - ["7", seven]
    - ["8", eight]
    - ["9", nine]
    - ["-", minus]
xiangqi:
  shows: Chinese chess pieces
  repository: AvQ1301/chinese_chess_bot_307
  commit: "7319f806605e2d779747453e06296c4c470ebd08"
  licence: CC BY 4.0
  paths: [datasets/train]
  names: datasets/data.yaml
coins:
  shows: Coins
  repository: Matanitzan/Israeli-Coin-Detection
  commit: "89cdf95426f59e8747dce6513f3249a09150939a"
  licence: CC BY 4.0
  paths: [Dataset/train]
  names: Dataset/data.yaml
soccer:
  shows: Football players
  repository: JackGerry1/kmeans_player_clustering
  commit: "0a339885df82a23e3b8530f07f16660658909ec2"
  licence: CC BY 4.0
  paths: [football-players-detection-1/train]
  names: football-players-detection-1/data.yaml
facades:
  shows: Windows of buildings
  repository: a-hwang/building-facade-segmentation
  commit: "fdf532443d1c83547218bfbfce8fece3ab848c21"
  licence: CC BY 4.0
  paths: [train]
  keep: [window, balcony-fence, car]
taco_litter:
  shows: Litter
  repository: Artoriasnh/taco_yolov8
  commit: "1aa77b83ee6639b0bc5c02cb2de1bd815ea52897"
  licence: CC BY 4.0
  paths: [train]
  names: data.yaml
  ignore: [Other litter, Unlabeled litter]
